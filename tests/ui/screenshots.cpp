// workbench_screenshots MODEL STORE FOLDER WIDTH HEIGHT light|dark
//
// Saves a picture of every page and dialog in FOLDER. The store holds the model's tuning already.
#include <fmt/core.h>

#include <QDialog>
#include <QDir>
#include <QPixmap>
#include <QPlainTextEdit>
#include <algorithm>

#include "ui/driver.h"

namespace tilesmith::ui {
namespace {

class Tour : public Driver {
 public:
  Tour(const QString& store, const QString& folder, QSize size) : Driver(store, size), folder_(folder) {}

  void shoot(const QString& name, QWidget* widget = nullptr) {
    spin(150);
    const QString file = folder_.filePath(name + ".png");
    if (!(widget != nullptr ? widget : &window())->grab().save(file)) fail("cannot write {}", file.toStdString());
  }

  void visit(const QString& page, const QString& awaited) {
    window().showPage(page);
    spin(0);
    get(awaited);
  }

  void showPages() {
    const auto gain = [](const TaskRow& row) {
      return static_cast<double>(row.weight) * (row.default_time.ms - row.time.ms);
    };
    context().focus.selectTasks({std::ranges::max_element(overview().tasks, {}, gain)->key});
    trigger("benchmark");
    waitUntilIdle();
    shoot("profile");
    visit("Model", "graph");
    shoot("model");
    chooseTab("graphForm", 1);
    get("graph");
    shoot("fused");
    visit("DAG", "graph");
    shoot("dag");
    visit("Tuning", "trialPlot");
    shoot("tuning");
    visit("Schedule", "code");
    auto* code = get<QPlainTextEdit>("code");
    code->find("unrolled");
    shoot("schedule");
    chooseTab("scheduleSides", 1);
    shoot("edit");
    chooseTab("scheduleViews", 3);
    chooseTab("scheduleSides", 2);
    shoot("assembly");
    visit("Compare", "differences");
    click("retime");
    waitUntilIdle();
    shoot("compare");
    visit("Check", "runCheck");
    click("runCheck");
    waitUntilIdle();
    shoot("check");
    visit("Export", "runExport");
    type("exportFolder", path("export"));
    click("runExport");
    waitUntilIdle();
    type("exportFolder", "export");
    shoot("export");
    visit("Records", "records");
    waitUntil("the records", [this] { return rows("records") > 0; });
    shoot("records");
    for (const auto& [page, awaited] : {std::pair("Explain", "breakdown"), std::pair("Timeline", "timeline")}) {
      visit(page, "placeholderAction");
      click("placeholderAction");
      waitUntilIdle();
      get(awaited);
      shoot(QString(page).toLower());
    }
  }

  void showDialogs() {
    for (const QString name : {"options", "runners", "workload", "sizes", "manual"}) {
      trigger(name);
      auto* dialog = get<QDialog>(name + (name == "manual" ? "Window" : "Dialog"));
      if (name == "runners") click("probe");
      shoot(name, dialog);
      dialog->reject();
    }
    trigger("close");
    shoot("start");
  }

 private:
  QDir folder_;
};

}  // namespace
}  // namespace tilesmith::ui

int main(int argc, char** argv) try {
  using namespace tilesmith::ui;
  if (argc != 7) tilesmith::fail("usage: workbench_screenshots MODEL STORE FOLDER WIDTH HEIGHT light|dark");
  startApplication();
  applyTheme(QString(argv[6]) == "dark" ? Appearance::Dark : Appearance::Light);
  Tour tour(argv[2], argv[3], {QString(argv[4]).toInt(), QString(argv[5]).toInt()});
  tour.open(argv[1]);
  tour.showPages();
  tour.showDialogs();
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
