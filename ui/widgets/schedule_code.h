// One text of a schedule. Selecting a line of its loops shows the assembly below them, with that line's highlighted.
#pragma once

#include <optional>
#include <vector>

#include "inspect/schedule_report.h"
#include "widgets/code_view.h"
#include "widgets/controls.h"

namespace tilesmith::ui {

class ScheduleCode : public QWidget {
 public:
  ScheduleCode();

  // The selection stays for as long as the report's loops do.
  void setReport(const ScheduleReport& report, ScheduleView view);
  void findNext(const QString& text) { text_->findNext(text); }

 private:
  void select(std::optional<int> line);
  void showSelection();
  void jump(int direction);

  ScheduleReport report_;
  ScheduleView view_ = ScheduleView::Loops;
  std::optional<int> line_;
  std::vector<int> starts_;  // the first line of each stretch of its code
  int stretch_ = 0;
  bool hasAssembly_ = false;  // the lower view holds this report's
  bool loading_ = false;

  CodeView* text_ = new CodeView(Language::Loops);
  CodeView* assembly_ = new CodeView(Language::Assembly);
  ElidedLabel* caption_ = new ElidedLabel;
  QWidget* hint_;
  QWidget* bar_;
};

}  // namespace tilesmith::ui
