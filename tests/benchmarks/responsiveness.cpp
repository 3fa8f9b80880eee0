// workbench_responsiveness MODEL [SECONDS]
//
// Opens the model in the real window, tunes it for SECONDS (30), stops, and then scrolls, sorts and plots a task with
// 100,000 trials. It prints how long each took, the event loop's longest stall, and what the window costs the tuner.
#include <fmt/core.h>

#include <QElapsedTimer>
#include <QScrollBar>
#include <QTimer>
#include <algorithm>
#include <ctime>
#include <random>

#include "theme/units.h"
#include "ui/driver.h"

namespace tilesmith::ui {
namespace {

constexpr int crowd = 100000;

// The longest that a timer of 5 ms was kept waiting while `work` ran.
double longestStallMs(const Action& work) {
  constexpr int interval = 5;
  QElapsedTimer since;
  double longest = 0;
  const auto tick = [&] {
    longest = std::max(longest, static_cast<double>(since.nsecsElapsed()) / 1e6 - interval);
    since.start();
  };
  QTimer timer;
  timer.setTimerType(Qt::PreciseTimer);
  QObject::connect(&timer, &QTimer::timeout, tick);
  timer.start(interval);
  since.start();
  work();
  tick();
  return longest;
}

void report(const char* what, double value, const char* unit, double limit) {
  fmt::print("{:<52} {:8.1f} {:<3} limit {:<5g} {}\n", what, value, unit, limit, value < limit ? "" : "MISSED");
  std::fflush(stdout);
}

double threadSeconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

// What one reading of the store costs. The window does it on another thread, once a second while tuning.
double readingSeconds(Driver& driver) {
  const Session& session = *driver.context().workspace.session();
  const double before = threadSeconds();
  model_overview(session, driver.context().workspace.models());
  for (const StoredRun& run : session.store().runs()) session.store().estimates(run.id);
  session.store().models();
  return threadSeconds() - before;
}

void measureOpening(Driver& driver, const QString& model) {
  QElapsedTimer clock;
  clock.start();
  double listed = 0;
  const double stall = longestStallMs([&] {
    driver.open(model);
    waitUntil("the tasks", [&] { return driver.rows("tasks") > 0; });
    listed = static_cast<double>(clock.elapsed());
    driver.get("graph");
    spin(200);
  });
  report("Tasks listed after", listed, "ms", 2000);
  report("Longest stall while opening", stall, "ms", 100);
}

void measureTuning(Driver& driver, int seconds) {
  const double stall = longestStallMs([&] {
    driver.press("F5");
    spin(seconds * 1000 / 2);
  });
  report("Longest stall while tuning", stall, "ms", 100);

  const double before = threadSeconds();  // with no timer of ours running
  spin(seconds * 1000 / 2);
  const double share = (threadSeconds() - before) / (seconds / 2.0) + readingSeconds(driver);
  report("The window's share of a core while tuning", 100 * share, "%", 5);

  QElapsedTimer clock;
  clock.start();
  driver.trigger("stop");
  waitUntil("the stop", [&] { return driver.context().isIdle(); });
  report("Stop acted after", static_cast<double>(clock.elapsed()), "ms", 1000);
}

// Copies of the selected task's first trial, with times that improve as a search's do.
void addCrowd(Driver& driver) {
  Store store(toPath(driver.store()));
  Trial trial = store.trial(driver.context().focus.task().standing.default_trial).value();
  const double start = trial.ms;
  std::mt19937 random(1);
  std::lognormal_distribution<double> spread(0, 0.5);
  trial.improved = false;
  trial.origin = TrialOrigin::Mutation;
  store.transaction([&] {
    for (int i = 0; i < crowd; ++i) {
      trial.ms = start * (1 + spread(random) / (1 + 4.0 * i / crowd));
      trial.predicted_ms = trial.ms * (0.5 + spread(random) / 2);
      trial.seconds = i;
      store.add_trial(trial);
    }
  });
}

void scrollThrough(TableView* table) {
  constexpr int stops = 100;
  QScrollBar* bar = table->verticalScrollBar();
  for (int i = 0; i <= stops; ++i) {
    bar->setValue(bar->maximum() / stops * i);
    spin(10);
  }
  for (int column = 0; column < table->model()->columnCount(); ++column) {
    table->sortByColumn(column, Qt::DescendingOrder);
    spin(20);
  }
}

void measureCrowd(Driver& driver) {
  driver.waitUntilIdle();
  addCrowd(driver);
  report("Longest stall while 100,000 trials arrive, plotted", longestStallMs([&] {
           driver.waitUntilIdle();
           spin(500);
         }),
         "ms", 100);
  report("Longest stall while scrolling and sorting them",
         longestStallMs([&] { scrollThrough(driver.get<TableView>("trials")); }), "ms", 100);
  report("Longest stall while selecting among them", longestStallMs([&] {
           for (int row = 0; row < 5; ++row) {
             driver.clickRow("trials", row * crowd / 5);
             spin(100);
           }
         }),
         "ms", 100);
  report("Longest stall on the Records page", longestStallMs([&] {
           driver.window().showPage("Records");
           waitUntil("the records", [&] { return driver.rows("records") >= crowd; });
           scrollThrough(driver.get<TableView>("records"));
         }),
         "ms", 100);
}

}  // namespace
}  // namespace tilesmith::ui

int main(int argc, char** argv) try {
  using namespace tilesmith::ui;
  if (argc < 2 || argc > 3) tilesmith::fail("usage: workbench_responsiveness MODEL [SECONDS]");
  Driver driver({}, {1920, 1080});
  measureOpening(driver, argv[1]);
  measureTuning(driver, argc == 3 ? std::max(2, QString(argv[2]).toInt()) : 30);
  measureCrowd(driver);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
