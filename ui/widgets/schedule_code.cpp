#include "widgets/schedule_code.h"

#include <QScopedValueRollback>
#include <QScrollBar>
#include <QTextBlock>
#include <algorithm>
#include <utility>

#include "theme/units.h"

namespace tilesmith::ui {
namespace {

constexpr int longestGap = 8;  // lines within one stretch, such as labels and their comments
constexpr int linesAbove = 2;

}  // namespace

ScheduleCode::ScheduleCode()
    : hint_(makeLabel("Click a line to see its assembly.", Tone::Muted)),
      bar_(makeStrip({caption_, makeToolButton("up", "The previous stretch of its code", [this] { jump(-1); }),
                      makeToolButton("down", "The next stretch of its code", [this] { jump(1); }),
                      makeToolButton("close", "Clear the selection", [this] { select(std::nullopt); })})) {
  text_->setObjectName("code");
  assembly_->setObjectName("lineAssembly");
  caption_->setObjectName("lineCaption");
  hint_->setContentsMargins(10, 3, 10, 3);
  auto* column = static_cast<QBoxLayout*>(makeColumn({text_, hint_, bar_, assembly_}, this)->layout());
  column->setStretchFactor(text_, 1);
  column->setStretchFactor(assembly_, 1);
  connect(text_, &QPlainTextEdit::cursorPositionChanged, this, [this] {
    if (!loading_ && view_ == ScheduleView::Loops) select(text_->textCursor().blockNumber());
  });
  showSelection();
}

void ScheduleCode::setReport(const ScheduleReport& report, ScheduleView view) {
  if (report.text(ScheduleView::Loops) != report_.text(ScheduleView::Loops)) line_.reset();
  if (report.text(ScheduleView::Assembly) != report_.text(ScheduleView::Assembly)) hasAssembly_ = false;
  report_ = report;
  view_ = view;
  const QScopedValueRollback guard(loading_, true);
  text_->setLanguage(languageOf(view));
  text_->setCode(qt(report.text(view)));
  if (view == ScheduleView::Loops) {
    // A click then moves the cursor, even on the first line.
    const int top = text_->verticalScrollBar()->value();
    QTextCursor cursor(text_->document()->findBlockByNumber(line_.value_or(0)));
    cursor.movePosition(QTextCursor::NextCharacter, QTextCursor::MoveAnchor, line_ ? 0 : 1);
    text_->setTextCursor(cursor);
    text_->verticalScrollBar()->setValue(top);
  }
  showSelection();
}

void ScheduleCode::select(std::optional<int> line) {
  if (std::exchange(line_, line) != line) showSelection();
}

void ScheduleCode::showSelection() {
  const bool loops = view_ == ScheduleView::Loops;
  const bool selected = line_ && *line_ < std::ssize(report_.code) && (loops || view_ == ScheduleView::Assembly);
  hint_->setVisible(loops && !selected && !report_.code.empty());
  bar_->setVisible(selected);
  assembly_->setVisible(selected && loops);
  starts_.clear();
  if (!selected) return text_->choose({});

  const LineCode& code = report_.code[static_cast<size_t>(*line_)];
  if (loops && !std::exchange(hasAssembly_, true)) assembly_->setCode(qt(report_.text(ScheduleView::Assembly)));
  text_->choose(loops ? std::vector{*line_} : code.lines);
  if (loops) assembly_->choose(code.lines);
  std::vector<int> lengths;
  for (size_t i = 0; i < code.lines.size(); ++i) {
    if (i == 0 || code.lines[i] - code.lines[i - 1] > longestGap) {
      starts_.push_back(code.lines[i]);
      lengths.push_back(0);
    }
    ++lengths.back();
  }
  const QString what = code.loop.empty() ? "This line" : "Loop " + qt(code.loop);
  caption_->setText(code.lines.empty()
                        ? what + " has no instructions in a run."
                        : what + " of " + qt(code.stage) + ": " + plural(std::ssize(code.lines), "instruction") +
                              (starts_.size() > 1 ? QString(" in %1 stretches").arg(starts_.size()) : ""));
  stretch_ = static_cast<int>(std::ranges::max_element(lengths) - lengths.begin());
  layout()->activate();
  if (loops && !loading_) text_->ensureCursorVisible();
  jump(0);
}

void ScheduleCode::jump(int direction) {
  const auto count = static_cast<int>(starts_.size());
  if (count == 0) return;
  stretch_ = (stretch_ + direction + count) % count;
  CodeView* view = view_ == ScheduleView::Loops ? assembly_ : text_;
  view->verticalScrollBar()->setValue(starts_[static_cast<size_t>(stretch_)] - linesAbove);
}

}  // namespace tilesmith::ui
