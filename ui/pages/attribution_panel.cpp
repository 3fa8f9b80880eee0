#include "pages/attribution_panel.h"

#include "session/explanation.h"
#include "theme/units.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {

AttributionPanel::AttributionPanel(Context& context)
    : context_(context),
      button_(makeButton("Time each change", "attribute", [this] { start(); })),
      summary_(makeParagraph()),
      changes_(new ListModel<Change>(this)) {
  button_->setToolTip("Go from A to B a change at a time, and time all the schedules on the way in turns.");
  summary_->setObjectName("attributionSummary");
  summary_->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);
  changes_->setColumns({
      {.title = "Step", .number = [](int i) { return static_cast<double>(i); }, .width = 5},
      {.title = "Change", .text = [this](int i) { return qt(changes_->item(i).title); }},
      {.title = "Time", .time = [this](int i) { return changes_->item(i).time; }, .width = 8},
      {.title = "Speed-up",
       .ratio = [this](int i) { return changes_->item(i).speedup; },
       .help = "Over the step before, so with the earlier changes already made",
       .width = 12},
      {.title = "What it alters",
       .text = [this](int i) { return qt(differences_text(changes_->item(i).differences, 3)); },
       .tone = [](int) { return Tone::Muted; }},
  });
  auto* table = new TableView(changes_, "changes");
  table->sortByColumn(0, Qt::AscendingOrder);
  makeColumn({makeStrip({summary_, makeToolButton("close", "Hide the changes", [this] { hide(); })}), table}, this);
  hide();
  connect(&context.workspace, &Workspace::contentChanged, this, [this] { setPair({}, false); });
}

void AttributionPanel::setPair(std::pair<TrialId, TrialId> pair, bool canTime) {
  if (std::exchange(pair_, pair) != pair) hide();
  button_->setEnabled(canTime);
}

void AttributionPanel::start() {
  context_.activity.start(
      "Timing each change",
      [session = context_.workspace.session(), model = context_.workspace.model(), pair = pair_](
          const std::stop_token& stop, const ProgressFunction&) {
        return attribute_trials(*session, pair.first, pair.second, model, stop);
      },
      [this, pair = pair_](Attribution attribution) {
        if (pair != pair_) return;
        summary_->setText(quantityText(summary_text(attribution)));
        attribution.changes.insert(attribution.changes.begin(),
                                   Change{.title = "Schedule A", .time = attribution.start});
        changes_->replace(std::move(attribution.changes));
        show();
      },
      context_.reporter("Cannot time the changes"));
}

}  // namespace tilesmith::ui
