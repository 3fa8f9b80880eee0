// Tuning in the real window, with real workers, and all that follows it: comparing, editing, pinning and exporting.
#include <QApplication>
#include <QClipboard>
#include <QDialog>
#include <QImage>
#include <QPlainTextEdit>
#include <QProcess>
#include <QScrollBar>
#include <QTest>
#include <nlohmann/json.hpp>

#include "base/npy.h"
#include "support/environment.h"
#include "ui/fixture.h"
#include "widgets/plot.h"

namespace tilesmith::ui {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::Not;

const char* const matmul = "matmul(48,64,32)";

class Tuned : public Workbench {
 protected:
  Tuning::State state() { return context().tuning.state(); }
  const Standing& standing() { return context().focus.task().standing; }
  void waitForTrials(int64_t count) {
    waitUntil("trials", [&] { return overview().trials >= count; });
  }
  void waitForText(const QString& name, const QString& part) {
    waitUntil(part + " in " + name, [&] { return text(name).contains(part); });
  }
};

TEST_F(Tuned, F5TunesAtOnceAndStopKeepsEveryTrial) {
  window().open({smallModel()});
  press("F5");  // perhaps while it is still opening
  waitForTrials(12);
  EXPECT_EQ(QApplication::activeModalWidget(), nullptr);
  chooseTab("detailTabs", 2);
  waitUntil("the workers", [&] { return cells("workers").contains("runner"); });

  trigger("pause");
  EXPECT_EQ(state(), Tuning::State::Paused);
  waitUntil("the pause", [&] { return context().tuning.progress().phase == TunePhase::Paused; });
  const int64_t paused = records().count_trials();
  spin(300);
  EXPECT_EQ(records().count_trials(), paused);
  press("F5");
  waitForTrials(paused + 1);

  press("Shift+F5");
  waitUntilIdle();
  EXPECT_EQ(text("trialCount"), QString::number(records().count_trials()));
  EXPECT_EQ(rows("trials"), standing().trials);
  EXPECT_FALSE(records().runs().at(0).ended.empty());
  EXPECT_EQ(get<Plot>("estimatePlot")->content().series.at(0).x.size(),
            std::ssize(records().estimates(records().runs()[0].id)));
}

TEST_F(Tuned, OnlyTheSelectedTasksAreSearched) {
  open(smallModel());
  clickRow("tasks", 1);
  clickRow("tasks", 2, Qt::ControlModifier);
  const std::vector<std::string> selected = context().focus.tasks();
  ASSERT_EQ(selected.size(), 2U);
  tune(12);
  int64_t searched = 0;
  for (const TaskRow& row : overview().tasks) {
    if (std::ranges::count(selected, row.key) == 0) EXPECT_LE(row.standing.trials, 1) << row.name;
    searched += row.tuned() ? 1 : 0;
  }
  EXPECT_GE(searched, 1);
  EXPECT_EQ(context().focus.tasks(), selected);

  // The run used its budget, so the whole model was timed.
  EXPECT_THAT(text("measuredTime"), AnyOf(Holds(" µs"), Holds(" ms")));
  press("Ctrl+6");
  EXPECT_EQ(rows("kernels"), std::ssize(overview().tasks));
  clickRow("kernels", 0);
  EXPECT_EQ(context().focus.task().name, cell("kernels", 0, "Kernel"));
}

TEST_F(Tuned, APointOpensItsTrialAndZoomSurvivesNewTrials) {
  open(matmul);
  press("F5");
  waitForTrials(6);
  trigger("pause");
  waitUntil("the pause", [&] { return context().tuning.progress().phase == TunePhase::Paused; });
  Plot& plot = *get<Plot>("trialPlot");
  waitUntil("the points", [&] {
    qsizetype drawn = 0;
    for (const Series& series : plot.content().series) drawn += series.ids.size();
    return drawn == records().count_trials();
  });
  spin(50);
  const Series points = plot.content().series[0];
  const QPoint third = plot.positionOf(points.x[2], points.y[2]);
  QTest::mouseClick(plot.canvas(), Qt::LeftButton, {}, third);
  EXPECT_EQ(context().focus.trial().value, points.ids[2]);

  const QRectF whole = plot.visibleRange();
  QWheelEvent wheel(third, plot.canvas()->mapToGlobal(third), {}, {0, 240}, {}, {}, Qt::NoScrollPhase, false);
  QApplication::sendEvent(plot.canvas(), &wheel);
  const QRectF zoomed = plot.visibleRange();
  EXPECT_LT(zoomed.width(), whole.width());
  press("F5");
  waitUntil("more points", [&] { return plot.content().series[0].x.size() > points.x.size(); });
  EXPECT_EQ(plot.visibleRange(), zoomed);
  EXPECT_EQ(get<TableView>("trials")->selectionText().section('\t', 0, 0).toInt(), points.ids[2]);

  ASSERT_TRUE(plot.save(path("plot.png")) && plot.save(path("plot.pdf")));
  EXPECT_FALSE(QImage(path("plot.png")).isNull());
  EXPECT_TRUE(contentOf(path("plot.pdf")).startsWith("%PDF"));
}

TEST_F(Tuned, ClosingWhileTuningAsksAndLosesNothing) {
  open(matmul);
  press("F5");
  waitForTrials(2);
  EXPECT_FALSE(window().close());
  qobject_cast<QDialog*>(get("confirmStop")->window())->reject();
  EXPECT_EQ(state(), Tuning::State::Running);
  EXPECT_FALSE(window().close());
  click("confirmStop");
  waitUntil("the window to close", [&] { return !window().isVisible(); });
  EXPECT_EQ(records().count_trials(), context().tuning.progress().trials);
  EXPECT_FALSE(records().runs().at(0).ended.empty());
}

TEST_F(Tuned, TheCommandLinesRunsShowLiveAndOverlay) {
  open(matmul);
  press("Ctrl+3");
  for (const int64_t total : {4, 8}) {
    QProcess tuner;
    tuner.start(pathText(testing::built_program("tilesmith")),
                {"tune", matmul, "--trials", "4", "--threads", "1", "--db", store()});
    waitForTrials(total);
    tuner.waitForFinished(-1);
    ASSERT_EQ(tuner.exitCode(), 0) << tuner.readAllStandardError().toStdString();
  }
  waitUntilIdle();
  const auto curves = [&] { return get<Plot>("estimatePlot")->content().series.size(); };
  EXPECT_EQ(curves(), 3U);  // with the default's line
  click("earlierRuns");
  EXPECT_EQ(curves(), 2U);

  trigger("close");
  window().open({store()});
  waitUntil("the stored task", [&] { return rows("tasks") == 1 && rows("trials") == 8; });
}

TEST_F(Tuned, TwoTrialsAreComparedAndRetimed) {
  open(matmul);
  tune(6);
  get<TableView>("trials")->sortByColumn(0, Qt::AscendingOrder);
  clickRow("trials", 1);
  clickRow("trials", 2, Qt::ControlModifier);
  press("Ctrl+5");
  EXPECT_THAT(get<QComboBox>("firstTrial")->currentText(), Holds("Trial " + cell("trials", 1, "Trial") + ' '));
  EXPECT_THAT(get<QComboBox>("secondTrial")->currentText(), Holds("Trial " + cell("trials", 2, "Trial") + ' '));
  EXPECT_GT(rows("differences"), 0);

  chooseTab("compareViews", 2);
  const auto sides = get("Compare")->findChildren<QPlainTextEdit*>();
  ASSERT_EQ(sides.size(), 2);
  EXPECT_THAT(sides[0]->toPlainText(), AllOf(Holds("define"), Not(sides[1]->toPlainText())));
  sides[0]->verticalScrollBar()->setValue(7);
  EXPECT_EQ(sides[1]->verticalScrollBar()->value(), 7);

  click("retime");
  waitUntilIdle();
  EXPECT_THAT(text("verdict"), AnyOf(Holds("as fast as"), Holds("No difference")));
  EXPECT_THAT(text("basis"), Holds("Retimed"));
  EXPECT_EQ(records().count_trials(), 6);
}

TEST_F(Tuned, AnEditIsMeasuredPinnedAndExported) {
  open(matmul);
  press("Ctrl+4");
  waitForText("code", "vector");
  const QString original = text("code");
  chooseTab("scheduleSides", 1);
  const auto kindOf = [&](const QString& kind) {
    const QList<QWidget*> boxes = all("kind");
    return qobject_cast<QComboBox*>(
        *std::ranges::find_if(boxes, [&](QWidget* box) { return box->property("currentText") == kind; }));
  };
  choose(kindOf("vector"), static_cast<int>(LoopKind::Parallel));  // the innermost loop cannot be
  waitForText("editVerdict", "illegal: ");
  EXPECT_FALSE(get("measure")->isEnabled());
  click("undo");
  EXPECT_EQ(text("code"), original);

  choose(kindOf("unrolled"), static_cast<int>(LoopKind::Serial));
  waitForText("editVerdict", "is legal");
  EXPECT_NE(text("code"), original);
  click("measure");
  waitUntilIdle();
  const TrialRow manual = records().trial_rows({}).back();
  EXPECT_EQ(manual.origin, TrialOrigin::Manual);
  ASSERT_EQ(manual.status, TrialStatus::Ok) << manual.reason;
  click("pin");
  waitForText("scheduleTitle", "pinned");
  EXPECT_EQ(standing().pinned, manual.id);

  press("Ctrl+E");
  waitUntil("the plan", [&] { return cell("exportPlan", 0, "Schedule") == "pinned"; });
  EXPECT_EQ(cell("exportPlan", 0, "Trial").toInt(), manual.id.value);
  type("exportFolder", path("my export"));
  type("exportName", "dense");
  click("copy");
  EXPECT_THAT(QApplication::clipboard()->text(),
              AllOf(Holds("tilesmith export"), Holds("my export'"), Holds("--name dense")));
  click("runExport");
  waitForText("exportResult", "outputs are right");
  EXPECT_EQ(nlohmann::json::parse(contentOf(path("my export/manifest.json")).toStdString()).at("library"),
            "libdense.so");

  type("exportFolder", path("my export/manifest.json/inside"));
  click("runExport");
  EXPECT_THAT(text("noticeCause"), Holds("manifest.json"));
}

TEST_F(Tuned, EditsOfAnyDecisionOutliveAChangeOfTaskAndUndoFromAField) {
  open(smallModel());
  clickRow("tasks", 0);
  press("Ctrl+4");
  waitForText("code", "vector");
  const QString original = text("code");
  chooseTab("scheduleSides", 1);
  const QPoint firstRow = get("kind")->mapToGlobal(QPoint());
  const QList<QWidget*> boxes = all("choice");
  auto* algorithm = qobject_cast<QComboBox*>(
      *std::ranges::find_if(boxes, [](QWidget* box) { return box->accessibleName().startsWith("algorithm"); }));
  choose(algorithm, algorithm->findText("winograd_3x3"));
  waitForText("editVerdict", "is legal");
  EXPECT_EQ(get("kind")->mapToGlobal(QPoint()), firstRow);
  const QString edited = text("code");
  EXPECT_NE(edited, original);

  clickRow("tasks", 1);
  waitUntil("the other task", [&] { return text("code") != edited; });
  clickRow("tasks", 0);
  waitUntil("the edit", [&] { return text("code") == edited; });

  const QList<QWidget*> counts = all("count");
  QWidget* field = *std::ranges::find_if(counts, &QWidget::isEnabled);
  press("Shift");  // which makes the window the active one
  field->setFocus();
  QTest::keySequence(field, QKeySequence::Undo);
  EXPECT_EQ(text("code"), original);
}

TEST_F(Tuned, CheckPassesAndThenFindsAWrongExpectedOutput) {
  testing::ModelBuilder model;
  model.output(model.node("MatMul", {model.input("x", {1, 2}), model.constant(testing::floats({2, 2}, {1, 2, 3, 4}))}));
  open(save(model, "tiny.onnx"));
  press("Ctrl+7");
  const auto checkAgainst = [&](const std::vector<float>& expected) {
    write_file(toPath(path("input_0.npy")), to_npy(testing::floats({1, 2}, {1, 10})));
    write_file(toPath(path("output_0.npy")), to_npy(testing::floats({1, 2}, expected)));
    click("testData");
    answerFileDialog(path(""));
    waitUntil("the files", [&] { return cell("checkFiles", 1, "Values") != "none"; });
    click("runCheck");
    waitUntilIdle();
    return text("checkVerdict");
  };
  EXPECT_THAT(checkAgainst({31, 42}), Holds("Passed"));
  EXPECT_THAT(checkAgainst({31, 43}), Holds("Failed"));
  EXPECT_EQ(cell("checkResults", 0, "Result"), "matches");
  EXPECT_THAT(cell("checkResults", 1, "Result"), Holds("1 of 2"));
}

TEST_F(Tuned, RunnersAreTestedAndThenUsed) {
  open(matmul);
  const QString runner = "'" + pathText(testing::built_program("tilesmith-runner")) + "'";
  trigger("runners");
  type("runnerCommands", runner + "\n\necho no route >&2");
  click("probe");
  waitForText("probeResults", "FAILED");
  EXPECT_THAT(text("probeResults"), AllOf(Holds("OK"), Holds(qt(host_target().name())), Holds("no route")));
  type("runnerCommands", "touch '" + path("used") + "'; exec " + runner);
  click("accept");
  waitUntil("the task", [&] { return rows("tasks") == 1; });
  QFile::remove(path("used"));
  press("F5");
  waitForTrials(1);
  EXPECT_TRUE(QFile::exists(path("used")));
}

TEST_F(Tuned, RecordsGoOutComeBackAndAreFiltered) {
  open(matmul);
  tune(3);
  press("Ctrl+9");
  click("exportRecords");
  answerFileDialog(path("trials"));
  waitUntilIdle();
  const QString lines = contentOf(path("trials.jsonl"));
  EXPECT_EQ(lines.count('\n'), 3);

  write_file(toPath(path("damaged.jsonl")), (lines + "{\"cut\n").toStdString());
  window().openStore(path("other.db"));
  click("importRecords");
  answerFileDialog(path("damaged.jsonl"));
  EXPECT_THAT(text("noticeCause"), Holds("Line 4"));
  waitUntil("the records", [&] { return rows("records") == 3 && rows("tasks") == 1; });

  tune(2);
  press("Ctrl+9");
  waitUntil("both runs", [&] { return rows("records") == 5; });
  choose(get<QComboBox>("runFilter"), 1);
  waitUntil("the latest run", [&] { return rows("records") == 2; });
  clickRow("records", 1);
  EXPECT_EQ(context().focus.trial().value, cell("records", 1, "Trial").toInt());
}

TEST_F(Tuned, TvmLogsAreBrowsedAndCompared) {
  const auto data = testing::test_data_folder();
  if (!data) GTEST_SKIP() << "TILESMITH_TEST_DATA is not set";
  trigger("browse");
  click("importRecords");
  answerFileDialog(pathText(*data / "tvm-logs/ansor_resnet18_nchwc_x86_v0.6.json"));
  waitUntil("the trials", [&] { return rows("trials") > 2; });
  press("Ctrl+3");
  EXPECT_FALSE(get<Plot>("trialPlot")->content().series.at(0).x.isEmpty());
  clickRow("trials", 1);
  press("Ctrl+5");
  EXPECT_EQ(text("verdict"), "No verdict");  // TVM did not time them in turns
  press("Ctrl+4");
  waitForText("code", "split");
}

}  // namespace
}  // namespace tilesmith::ui
