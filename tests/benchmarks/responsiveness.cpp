// workbench_responsiveness MODEL [SECONDS]
//
// Opens the model in the real window, edits its schedules, tunes it for SECONDS (30), stops, and then scrolls, sorts
// and plots a task with 100,000 trials. It prints how long each took, the event loop's longest stall, and what the
// window costs the tuner.
#include <fmt/core.h>

#include <QElapsedTimer>
#include <QScrollBar>
#include <QTimer>
#include <algorithm>
#include <ctime>
#include <random>
#include <thread>

#include "theme/units.h"
#include "ui/driver.h"

namespace tilesmith::ui {
namespace {

constexpr int crowd = 100000;

double threadSeconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

void report(const char* what, double value, const char* unit, double limit, const std::string& remark = {}) {
  fmt::print("{:<52} {:8.1f} {:<3} limit {:<5g} {:<7}{}\n", what, value, unit, limit, value < limit ? "" : "MISSED",
             remark);
  std::fflush(stdout);
}

// The longest that a timer of 5 ms was kept waiting while `work` ran. That includes waiting for a core, so the most
// that the window's thread itself computed between two ticks is given too.
void reportStall(const char* what, const Action& work) {
  constexpr int interval = 5;
  QElapsedTimer since;
  double longest = 0, busiest = 0, computed = threadSeconds();
  const auto tick = [&] {
    longest = std::max(longest, static_cast<double>(since.nsecsElapsed()) / 1e6 - interval);
    busiest = std::max(busiest, (threadSeconds() - computed) * 1e3);
    computed = threadSeconds();
    since.start();
  };
  QTimer timer;
  timer.setTimerType(Qt::PreciseTimer);
  QObject::connect(&timer, &QTimer::timeout, tick);
  timer.start(interval);
  since.start();
  work();
  tick();
  report(what, longest, "ms", 100, fmt::format("own work {:.1f} ms", busiest));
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
  reportStall("Longest stall while opening", [&] {
    driver.open(model);
    waitUntil("the tasks", [&] { return driver.rows("tasks") > 0; });
    listed = static_cast<double>(clock.elapsed());
    driver.get("graph");
    spin(200);
  });
  report("Tasks listed after", listed, "ms", 2000);
}

void measureEditing(Driver& driver) {
  reportStall("Longest stall while editing each task's schedule", [&] {
    driver.window().showPage("Schedule");
    driver.chooseTab("scheduleSides", 1);
    for (int row = 0; row < driver.rows("tasks"); ++row) {
      const QString before = driver.text("code");
      driver.clickRow("tasks", row);
      waitUntil("the schedule", [&] { return row == 0 || driver.text("code") != before; });
      if (driver.all("choice").isEmpty()) continue;
      auto* box = driver.get<QComboBox>("choice");
      driver.choose(box, (box->currentIndex() + 1) % box->count());
      spin(20);
      driver.click("undo");
    }
  });
  driver.clickRow("tasks", 0);
}

void measureTuning(Driver& driver, int seconds) {
  reportStall("Longest stall while tuning", [&] {
    driver.press("F5");
    spin(seconds * 1000 / 2);
  });

  const double before = threadSeconds();  // with no timer of ours running
  spin(seconds * 1000 / 2);
  const double share = (threadSeconds() - before) / (seconds / 2.0) + readingSeconds(driver);
  report("The window's share of a core while tuning", 100 * share, "%", 5);

  waitUntil("the default's time", [&] { return driver.context().focus.task().standing.default_trial.valid(); });
  QElapsedTimer clock;
  clock.start();
  driver.trigger("stop");
  waitUntil("the stop", [&] { return driver.context().isIdle(); });
  report("Stop acted after", static_cast<double>(clock.elapsed()), "ms", 1000);
}

// Copies of the selected task's first trial, with times that improve as a search's do.
void addCrowd(const QString& path, const FocusedTask& task) {
  Store store(toPath(path));
  Trial trial = store.trial(task.standing.default_trial).value();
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
  addCrowd(driver.store(), driver.context().focus.task());
  reportStall("Longest stall while 100,000 trials arrive, plotted", [&] {
    waitUntil("the trials", [&] { return driver.rows("trials") >= crowd; });
    spin(500);
  });
  reportStall("Longest stall while scrolling and sorting them",
              [&] { scrollThrough(driver.get<TableView>("trials")); });
  reportStall("Longest stall while selecting among them", [&] {
    for (int row = 0; row < 5; ++row) {
      driver.clickRow("trials", row * crowd / 5);
      spin(100);
    }
  });
  std::jthread writer;  // joined outside the timing, since its checkpoint can outlast the trials' arrival
  reportStall("Longest stall when 100,000 more arrive", [&] {
    writer = std::jthread([&, task = driver.context().focus.task()] { addCrowd(driver.store(), task); });
    waitUntil("the trials", [&] { return driver.rows("trials") >= 2 * crowd; });
    spin(500);
  });
  writer.join();
  reportStall("Longest stall on the Records page", [&] {
    driver.window().showPage("Records");
    waitUntil("the records", [&] { return driver.rows("records") >= crowd; });
    scrollThrough(driver.get<TableView>("records"));
  });
}

}  // namespace
}  // namespace tilesmith::ui

int main(int argc, char** argv) try {
  using namespace tilesmith::ui;
  if (argc < 2 || argc > 3) tilesmith::fail("usage: workbench_responsiveness MODEL [SECONDS]");
  Driver driver({}, {1920, 1080});
  measureOpening(driver, argv[1]);
  measureEditing(driver);
  measureTuning(driver, argc == 3 ? std::max(2, QString(argv[2]).toInt()) : 30);
  measureCrowd(driver);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
