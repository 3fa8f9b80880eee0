// A schedule's choices as rows of controls, under a heading.
#pragma once

#include <QWidget>
#include <functional>
#include <vector>

#include "inspect/schedule_choices.h"
#include "widgets/controls.h"

namespace tilesmith::ui {

class ChoiceList : public QWidget {
 public:
  ChoiceList(const QString& heading, std::function<void(const Result<Steps>&)> edited);

  void setChoices(std::vector<EditableChoice> choices);  // it hides while there are none

 private:
  struct Row {
    QWidget* widget;
    QLabel* name;
    QComboBox* options;
    QSpinBox* distance;
  };

  void addRow();

  std::function<void(const Result<Steps>&)> edited_;
  std::vector<EditableChoice> choices_;
  std::vector<Row> rows_;  // reused, so that a control keeps the keyboard through an edit
};

}  // namespace tilesmith::ui
