// The part of the Compare page that says which of two schedules' differences bought the time.
#pragma once

#include <QWidget>
#include <utility>

#include "bridge/context.h"
#include "inspect/attribution.h"
#include "models/table_model.h"
#include "widgets/controls.h"

namespace tilesmith::ui {

// It is hidden until its button has timed the pair.
class AttributionPanel : public QWidget {
 public:
  explicit AttributionPanel(Context& context);

  QPushButton* button() const { return button_; }  // for the page to place
  void setPair(std::pair<TrialId, TrialId> pair, bool canTime);

 private:
  void start();

  Context& context_;
  std::pair<TrialId, TrialId> pair_;
  QPushButton* button_;
  QLabel* summary_;
  ListModel<Change>* changes_;
};

}  // namespace tilesmith::ui
