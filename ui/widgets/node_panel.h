// What a model's file says of itself or of one node, with the range and the histogram of that node's weights.
#pragma once

#include <QWidget>
#include <vector>

#include "bridge/job.h"
#include "session/model.h"
#include "widgets/controls.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {

class Histogram;

class NodePanel : public QWidget {
 public:
  NodePanel();

  void showModel(ModelPtr model);
  // `origin` is its position in that model's Graph::nodes, or -1.
  void showNode(const QString& title, std::vector<Detail> details, int origin);

 private:
  void offerWeights(int origin);
  void showWeights();

  ModelPtr model_;
  std::vector<ValueId> weights_;
  ElidedLabel* title_;
  QToolButton* back_;
  DetailModel* facts_;
  QComboBox* weightBox_;
  Histogram* histogram_;
  QLabel* figures_;
  QWidget* weightSheet_;
  Job job_;
};

}  // namespace tilesmith::ui
