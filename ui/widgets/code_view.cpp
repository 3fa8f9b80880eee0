#include "widgets/code_view.h"

#include <QPainter>
#include <QScopedValueRollback>
#include <QScrollBar>
#include <QTextBlock>
#include <utility>

#include "widgets/controls.h"

namespace tilesmith::ui {

CodeView::CodeView(Language language) : language_(language), gutter_(new QWidget(this)) {
  setReadOnly(true);
  setTextInteractionFlags(Qt::TextSelectableByMouse | Qt::TextSelectableByKeyboard);
  setLineWrapMode(NoWrap);
  setFont(codeFont());
  setTabStopDistance(QFontMetricsF(codeFont()).horizontalAdvance(' ') * 4);
  gutter_->installEventFilter(this);
  connect(this, &QPlainTextEdit::blockCountChanged, this, &CodeView::placeGutter);
  connect(this, &QPlainTextEdit::updateRequest, gutter_, qOverload<>(&QWidget::update));
  connect(this, &QPlainTextEdit::textChanged, this, [this] { ++edition_; });
  placeGutter();  // now, or lines would wrap at a width that counts it in
}

void CodeView::setCode(const QString& code, std::vector<Mark> marks) {
  marks_ = std::move(marks);
  numbers_.clear();
  int number = 0;
  for (Mark mark : marks_) numbers_.push_back(mark == Mark::Gap ? 0 : ++number);
  const int position = verticalScrollBar()->value();
  setPlainText(marks_.empty() && code.endsWith('\n') ? code.chopped(1) : code);
  verticalScrollBar()->setValue(position);
}

void CodeView::choose(const std::vector<int>& lines) {
  marks_.assign(lines.empty() ? 0 : static_cast<size_t>(lines.back()) + 1, Mark::None);
  for (const int line : lines) marks_[static_cast<size_t>(line)] = Mark::Chosen;
  viewport()->update();
}

void CodeView::findNext(const QString& text) {
  if (find(text)) return;
  const QTextCursor first = document()->find(text);
  if (!first.isNull()) setTextCursor(first);
}

void CodeView::forVisibleLines(const std::function<void(QTextBlock, const QRectF&)>& visit) {
  for (QTextBlock block = firstVisibleBlock(); block.isValid(); block = block.next()) {
    const QRectF area = blockBoundingGeometry(block).translated(contentOffset());
    if (area.top() > viewport()->height()) break;
    visit(block, QRectF(0, area.top(), viewport()->width(), area.height()));
  }
}

void CodeView::highlightVisibleLines() {
  forVisibleLines([this](QTextBlock block, const QRectF&) {
    if (block.userState() == edition_) return;
    block.setUserState(edition_);
    block.layout()->setFormats(highlight(block.text(), language_));
    block.clearLayout();
  });
}

void CodeView::paintEvent(QPaintEvent* event) {
  highlightVisibleLines();
  if (!marks_.empty()) {
    QPainter painter(viewport());
    forVisibleLines([&](const QTextBlock& block, const QRectF& area) {
      const auto line = static_cast<size_t>(block.blockNumber());
      const Mark mark = line < marks_.size() ? marks_[line] : Mark::None;
      if (mark == Mark::None) return;
      painter.fillRect(area, mark == Mark::Gap      ? theme().window
                             : mark == Mark::Chosen ? theme().selection
                             : mark == Mark::Added  ? theme().added
                                                    : theme().removed);
    });
  }
  QPlainTextEdit::paintEvent(event);
}

void CodeView::resizeEvent(QResizeEvent* event) {
  QPlainTextEdit::resizeEvent(event);
  placeGutter();
}

void CodeView::changeEvent(QEvent* event) {
  if (changesTheme(event)) ++edition_;
  QPlainTextEdit::changeEvent(event);
}

bool CodeView::eventFilter(QObject* watched, QEvent* event) {
  if (watched != gutter_ || event->type() != QEvent::Paint) return QPlainTextEdit::eventFilter(watched, event);
  paintGutter();
  return true;
}

void CodeView::placeGutter() {
  const int width = fontMetrics().horizontalAdvance(QString::number(qMax(blockCount(), 10))) + 16;
  if (viewportMargins().left() != width) setViewportMargins(width, 0, 0, 0);
  gutter_->setGeometry(QRect(contentsRect().topLeft(), QSize(width, contentsRect().height())));
}

void CodeView::paintGutter() {
  QPainter painter(gutter_);
  painter.fillRect(gutter_->rect(), theme().surface);
  painter.setPen(theme().faint);
  painter.setFont(font());
  forVisibleLines([&](const QTextBlock& block, const QRectF& area) {
    const auto line = static_cast<size_t>(block.blockNumber());
    const int number = line < numbers_.size() ? numbers_[line] : block.blockNumber() + 1;
    if (number == 0) return;
    painter.drawText(QRectF(0, area.top(), gutter_->width() - 8, area.height()), Qt::AlignRight,
                     QString::number(number));
  });
}

void offerViews(QTabBar* views, bool hasDag) {
  if (!hasDag) views->setCurrentIndex(0);
  for (int i = 1; i < views->count(); ++i) views->setTabEnabled(i, hasDag);
}

DiffView::DiffView(Language language) : left_(new CodeView(language)), right_(new CodeView(language)) {
  makeColumn({makeSplit(Qt::Horizontal, {{left_, 1}, {right_, 1}})}, this);
  const auto following = std::make_shared<bool>(false);
  const auto link = [following](QScrollBar* leader, QScrollBar* follower) {
    connect(leader, &QScrollBar::valueChanged, follower, [following, follower](int value) {
      if (*following) return;  // or a shorter side would pull the longer one back
      const QScopedValueRollback guard(*following, true);
      follower->setValue(value);
    });
  };
  for (auto [from, to] : {std::pair(left_, right_), std::pair(right_, left_)}) {
    from->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOn);  // so that both show as many lines
    link(from->verticalScrollBar(), to->verticalScrollBar());
    link(from->horizontalScrollBar(), to->horizontalScrollBar());
  }
}

void DiffView::setLanguage(Language language) {
  left_->setLanguage(language);
  right_->setLanguage(language);
}

void DiffView::setLines(const std::vector<DiffLine>& lines) {
  using Mark = CodeView::Mark;
  QStringList left, right;
  std::vector<Mark> leftMarks, rightMarks;
  runs_.clear();
  currentRun_ = -1;
  bool inRun = false;
  for (const DiffLine& line : lines) {
    if (!line.same && !inRun) runs_.push_back(static_cast<int>(left.size()));
    inRun = !line.same;
    left << line.left;
    right << line.right;
    leftMarks.push_back(line.same ? Mark::None : line.left.isNull() ? Mark::Gap : Mark::Removed);
    rightMarks.push_back(line.same ? Mark::None : line.right.isNull() ? Mark::Gap : Mark::Added);
  }
  left_->setCode(left.join('\n'), std::move(leftMarks));
  right_->setCode(right.join('\n'), std::move(rightMarks));
}

void DiffView::jump(int direction) {
  if (runs_.empty()) return;
  currentRun_ = (qMax(currentRun_, direction < 0 ? 0 : -1) + direction + differences()) % differences();
  left_->verticalScrollBar()->setValue(runs_[static_cast<size_t>(currentRun_)] - 2);
}

}  // namespace tilesmith::ui
