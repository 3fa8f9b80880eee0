// A stage's loops as rows of controls: each one's count, kind and place. The schedule's other choices follow them.
#pragma once

#include <QBoxLayout>
#include <QWidget>
#include <functional>
#include <vector>

#include "inspect/schedule_edit.h"
#include "widgets/choice_list.h"

namespace tilesmith::ui {

class LoopEditor : public QWidget {
 public:
  // `edited` gets the new steps, or why the edit makes no sense. Either way it then calls setSchedule.
  explicit LoopEditor(std::function<void(const Result<Steps>&)> edited);

  void setRules(const Target& target, bool winograd);  // before the first schedule
  void setSchedule(const Dag& dag, const Steps& steps);

 protected:
  void showEvent(QShowEvent*) override { showChoices(); }

 private:
  struct Row {
    QWidget* widget;
    QLabel* name;
    QSpinBox* count;
    QComboBox* kind;
    QToolButton *up, *down;
  };

  const EditableStage& stage() const { return stages_.at(static_cast<size_t>(stageBox_->currentIndex())); }
  void addRow();
  void showStage();
  void showChoices();

  std::function<void(const Result<Steps>&)> edited_;
  Target target_;
  bool winograd_ = true;
  Dag dag_;
  Steps steps_;
  std::vector<EditableStage> stages_;
  QComboBox* stageBox_;
  ChoiceList *stageChoices_, *algorithms_;
  QVBoxLayout* list_;
  std::vector<Row> rows_;  // reused, so that a control keeps the keyboard through an edit
};

}  // namespace tilesmith::ui
