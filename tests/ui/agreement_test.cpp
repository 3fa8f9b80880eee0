// The pages and the commands give the same numbers, also after the machine's speed has jumped in the middle of a run.
#include <QLineEdit>
#include <QProcess>
#include <nlohmann/json.hpp>

#include "inspect/units.h"
#include "records/timing_log.h"
#include "support/environment.h"
#include "ui/fixture.h"
#include "widgets/plot.h"

namespace tilesmith::ui {
namespace {

using nlohmann::json;
using ::testing::Not;

const char* const matmul = "matmul(48,64,32)";

class Agreement : public Workbench {
 protected:
  json command(const QStringList& words) {
    QProcess program;
    program.start(pathText(testing::built_program("tilesmith")), words + QStringList{"--db", store(), "--json"});
    program.waitForFinished(-1);
    EXPECT_EQ(program.exitCode(), 0) << program.readAllStandardError().toStdString();
    return json::parse(program.readAllStandardOutput().toStdString());
  }
  void waitForText(const QString& name, const QString& part) {
    waitUntil(part + " in " + name, [&] { return text(name).contains(part); });
  }

  // What the simulated runner takes over a trial's code, before it slows down.
  double trueMs(const json& id) {
    return 1 +
           1e-3 * static_cast<double>(std::hash<std::string>()(records().trial(TrialId(id.get<int>()))->code) % 1000);
  }
};

TEST_F(Agreement, AThreefoldJumpInSpeedLeavesEveryPageAndCommandAgreeing) {
  const QString runner = "'" + pathText(testing::built_program("mock_worker")) + "' runner haswell simulated 0 12";
  const QStringList machine{"--runner", runner, "--threads", "1"};
  const json tuned = command(QStringList{"tune", matmul, "--trials", "40"} + machine);
  const json& task = tuned["tasks"][0];
  const QString best = QString::number(task["best_trial"].get<int>());
  ASSERT_NE(best, "1");
  EXPECT_TRUE(tuned["busy"]);

  // The ratio is the true one, though the default's trial was timed before the jump and its time corrected after it.
  const double speedUp = trueMs(1) / trueMs(task["best_trial"]);
  const json first = command({"show", "1"});
  EXPECT_NEAR(first["measured"]["ms"].get<double>(), trueMs(1), 1e-5);
  EXPECT_NEAR(first["time"]["ms"].get<double>(), 3 * trueMs(1), 1e-4);
  EXPECT_EQ(first["time"]["basis"], "corrected");
  const json listed = command(QStringList{"tasks", matmul} + machine);
  for (const json& ratio : {task["speedup"], listed["tasks"][0]["speedup"], command({"compare", "1", best})["speedup"]})
    EXPECT_NEAR(ratio["ratio"].get<double>(), speedUp, 1e-4);
  for (const json& time :
       {task["time"], listed["tasks"][0]["time"], listed["estimate"], command({"show", best})["time"]})
    EXPECT_EQ(time, tuned["estimate"]);

  Preferences preferences = context().preferences();
  preferences.machine.runners = {runner.toStdString()};
  context().setPreferences(preferences);
  open(matmul);
  const QString time = '*' + timeText(task["best_ms"].get<double>());
  const QString ratio = QString::number(speedUp, 'f', 2) + "×";
  waitForText("estimatedTime", time);
  EXPECT_EQ(text("defaultTime"), '*' + timeText(3 * trueMs(1)));
  EXPECT_EQ(text("speedUp"), "–");  // the whole model has not been timed
  EXPECT_EQ(cell("tasks", 0, "Best"), time);
  EXPECT_EQ(cell("tasks", 0, "Speed-up"), ratio);
  EXPECT_EQ(cell("tasks", 0, "State"), "tuned");
  waitUntil("the trials", [&] { return rows("trials") == 40; });
  EXPECT_EQ(cell("trials", 0, "Time"), time);
  press("Ctrl+4");
  waitForText("scheduleTitle", time);
  press("Ctrl+5");
  waitForText("verdict", "B is " + ratio);
  press("Ctrl+E");
  waitUntil("the plan", [&] { return rows("exportPlan") == 1; });
  EXPECT_EQ(cell("exportPlan", 0, "Time"), time);
  EXPECT_EQ(cell("exportPlan", 0, "Schedule"), "tuned");

  // A later timing in turns that shows no gain takes the speed-up away.
  Store writer(toPath(store()));
  add_comparison(writer, {TrialId(1), TrialId(best.toInt()), false, {2, 2.1, 1.9, 2, 2}, {2, 2, 2, 2, 2}});
  waitUntil("the speed-up to go", [&] { return cell("tasks", 0, "Speed-up") == "no difference"; });
  EXPECT_EQ(command({"compare", "1", best})["verdict"], "no_clear_difference");
}

TEST_F(Agreement, EveryResultSaysWhenOtherSchedulesHaveOutdatedIt) {
  open(matmul);
  tune(3);
  const json history = command({"bench", matmul, "--threads", "1", "--history"})["benchmarks"];
  ASSERT_EQ(history.size(), 1);
  EXPECT_EQ(text("measuredTime"), timeText(history[0]["p50_ms"].get<double>()));
  EXPECT_GE(history[0]["p99_ms"], history[0]["p50_ms"]);
  EXPECT_FALSE(history[0]["outdated"]);
  press("Ctrl+7");
  click("runCheck");
  waitForText("checkVerdict", "Passed");
  press("Ctrl+E");
  type("exportFolder", path("export"));
  click("runExport");
  waitForText("exportResult", "outputs are right");

  Store(toPath(store())).pin(TrialId(overview().tasks[0].standing.best.value == 2 ? 3 : 2));
  waitForText("exportResult", "outdated");
  press("Ctrl+7");
  waitForText("checkVerdict", "Outdated");
  press("Ctrl+6");
  EXPECT_THAT(cell("benchmarks", 0, "Note"), Holds("other schedules"));
  EXPECT_THAT(get("measuredTime")->toolTip(), Holds("changed since"));
  EXPECT_TRUE(command({"bench", matmul, "--threads", "1", "--history"})["benchmarks"][0]["outdated"]);
}

TEST_F(Agreement, AChosenRuntimeShowsInTheHeaderTheCurveTheTasksAndCheck) {
  const QString python = qEnvironmentVariable("TILESMITH_TEST_PYTHON");
  if (python.isEmpty()) GTEST_SKIP() << "TILESMITH_TEST_PYTHON is not set";
  const QString model = smallModel();
  open(model);
  tune(6);
  click("compareWithPeer");
  type("python", path("no python"));
  Q_EMIT get<QLineEdit>("python")->editingFinished();
  waitForText("peerLog", "does not start");
  EXPECT_TRUE(get("installPeers")->isEnabled());
  type("python", python);
  Q_EMIT get<QLineEdit>("python")->editingFinished();
  waitForText("peerLog", "Found ONNX Runtime");
  click("accept");
  waitUntilIdle();

  const json peer = command({"bench", model, "--threads", "1", "--history"})["benchmarks"].at(1)["peers"].at(0);
  EXPECT_THAT(get("overPeer")->toolTip(), Holds(QString::asprintf("%.2f× to %.2f×", peer["ratio_low"].get<double>(),
                                                                  peer["ratio_high"].get<double>())));
  EXPECT_THAT(cell("tasks", 0, "Peer"), Holds("*"));
  EXPECT_THAT(cell("tasks", 0, "Behind"), Holds("s"));
  const auto* table = get<TableView>("tasks");
  const std::vector<Column>& columns = static_cast<const TableModel*>(table->model())->columns();
  const auto behind = static_cast<int>(std::ranges::find(columns, "Behind", &Column::title) - columns.begin());
  EXPECT_LE(table->columnViewportPosition(behind) + table->columnWidth(behind), table->viewport()->width());
  press("Ctrl+3");
  EXPECT_EQ(get<Plot>("estimatePlot")->content().series.back().name, "ONNX Runtime");
  press("Ctrl+7");
  click("runCheck");
  waitForText("checkVerdict", "and ONNX Runtime");

  Q_EMIT context().nodeRequested(2);
  press("Ctrl+1");
  waitUntil("the node", [&] { return text("nodeTitle") == "Relu"; });

  const QString lost = cell("tasks", 0, "Behind");
  restart();
  open(model);
  waitUntil("the same loss, from the store", [&] { return cell("tasks", 0, "Behind") == lost; });

  command({"bench", model, "--threads", "1", "--time", "0.2s"});
  restart();
  open(model);
  const auto peerTip = [&] { return get("overPeer")->toolTip(); };
  waitUntil("the peer's ratio", [&] { return peerTip().contains("Over it"); });
  EXPECT_THAT(peerTip(), Not(Holds("changed since"))) << "a benchmark without the peer changes no schedule";
  TrialId other;
  records().for_each_trial({}, [&](const Trial& trial) {
    const auto isBest = [&](const TaskRow& task) { return task.standing.best == trial.id; };
    if (trial.status == TrialStatus::Ok && std::ranges::none_of(overview().tasks, isBest)) other = trial.id;
  });
  ASSERT_TRUE(other.valid());
  Store(toPath(store())).pin(other);
  waitUntil("the notice", [&] { return peerTip().contains("changed since"); });
}

}  // namespace
}  // namespace tilesmith::ui
