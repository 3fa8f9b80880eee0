// From a finding on the Explain page to its edit, the changes that bought the time, and the verdict on more tuning.
#include "session/trials.h"
#include "ui/fixture.h"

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

}  // namespace
}  // namespace tilesmith::ui
