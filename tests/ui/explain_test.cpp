// From a finding on the Explain page to its edit, the changes that bought the time, and the verdict on more tuning;
// from a loop to its assembly; and the timeline.
#include <QPlainTextEdit>
#include <QScrollBar>
#include <QTest>

#include "session/trials.h"
#include "ui/fixture.h"
#include "widgets/timeline_view.h"

namespace tilesmith::ui {
namespace {

using ::testing::Not;

TEST_F(Workbench, AFindingsButtonsActAndThePageSaysWhenItIsOutdated) {
  open("matmul(48,64,32)");
  const Session& session = *context().workspace.session();
  const Trial plain = measure_steps(session, context().workspace.model()->program.tasks.at(0), {});
  session.writable_store().pin(plain.id);
  waitUntil("the pin", [&] { return context().focus.task().standing.pinned == plain.id; });

  press("Ctrl+0");
  click("placeholderAction");
  EXPECT_THAT(cell("explanation", 0, "Findings"), Holds("Idle lanes"));
  EXPECT_THAT(text("limitText"), Holds("Bound by "));
  EXPECT_EQ(cell("breakdown", 0, "Inside the kernel"), "phase 1: C");
  click("tryEdit");
  EXPECT_THAT(text("editOutcome"), Holds("Trial 3: "));
  EXPECT_EQ(records().trial(TrialId(3)).value().status, TrialStatus::Ok);
  EXPECT_THAT(text("explanationSummary"), Not(Holds("Outdated"))) << "the pin still decides";
  session.writable_store().unpin(plain.task, plain.platform);
  waitUntil("the notice", [&] { return text("explanationSummary").contains("Outdated"); });

  context().focus.selectTrials(TrialId(3), plain.id);
  press("Ctrl+5");
  click("attribute");
  EXPECT_THAT(cells("changes"), Holds("C: vector loops"));
  context().focus.selectTrials(TrialId(3), TrialId(1));
  waitUntil("the changes to go", [&] { return all("changes").empty(); });

  press("Ctrl+0");
  click("tuneExplained");
  waitUntil("trials", [&] { return overview().trials > 4; });
  press("Shift+F5");
  EXPECT_THAT(text("outlook"), Holds("More tuning is"));
}

TEST_F(Workbench, ClickingALoopShowsItsAssembly) {
  open("matmul(48,64,32)");
  window().showPage("Schedule");
  auto* code = get<QPlainTextEdit>("code");
  waitUntil("the loops", [&] { return code->toPlainText().contains("for k"); });
  EXPECT_THAT(all("lineAssembly"), ::testing::IsEmpty());
  QTest::mouseClick(code->viewport(), Qt::LeftButton, {}, code->cursorRect(code->document()->find("for k")).center());
  EXPECT_THAT(text("lineCaption"), ::testing::AllOf(Holds("Loop k"), Holds(" instructions")));
  EXPECT_GT(get<QPlainTextEdit>("lineAssembly")->verticalScrollBar()->value(), 0);
  chooseTab("scheduleViews", 3);
  EXPECT_THAT(text("lineCaption"), Holds("Loop k"));
  EXPECT_THAT(all("lineAssembly"), ::testing::IsEmpty());
}

TEST_F(Workbench, TheTimelineAddsUpARunAndItsCallsSelectTheirTasks) {
  open(smallModel());
  window().showPage("Timeline");
  click("placeholderAction");
  EXPECT_EQ(cell("operatorTotals", 0, "Operator"), "Conv");
  EXPECT_THAT(text("memorySummary"), Holds("of weights"));
  const Program& program = context().workspace.model()->program;
  const auto found =
      std::ranges::find_if(program.calls, [&](const Call& call) { return program.task(call.task).weight == 2; });
  context().focus.selectTasks({program.task(program.calls.back().task).key});
  auto* view = get<TimelineView>("timeline");
  QTest::mouseClick(view, Qt::LeftButton, {}, view->positionOf(static_cast<int>(found - program.calls.begin())));
  EXPECT_EQ(context().focus.task().key, program.task(found->task).key);

  const Session& session = *context().workspace.session();
  session.writable_store().pin(measure_steps(session, program.task(found->task), {}).id);
  waitUntil("the notice", [&] { return text("timelineSummary").contains("Outdated"); });
}

}  // namespace
}  // namespace tilesmith::ui
