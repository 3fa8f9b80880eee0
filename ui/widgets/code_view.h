// Highlighted code with line numbers, alone or side by side with its differences marked.
#pragma once

#include <QPlainTextEdit>
#include <QTabBar>
#include <functional>
#include <vector>

#include "widgets/syntax.h"

namespace tilesmith::ui {

// Only the lines on screen are highlighted, so that a long listing opens at once.
class CodeView : public QPlainTextEdit {
 public:
  enum class Mark { None, Added, Removed, Gap, Chosen };

  explicit CodeView(Language language);

  void setLanguage(Language language) { language_ = language; }
  // `marks` is empty, or has one for each line. The scroll position stays.
  void setCode(const QString& code, std::vector<Mark> marks = {});
  // Marks these lines alone as chosen. They count from 0, in order.
  void choose(const std::vector<int>& lines);
  // Selects the next occurrence, going round at the end.
  void findNext(const QString& text);

 protected:
  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void changeEvent(QEvent* event) override;
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void forVisibleLines(const std::function<void(QTextBlock, const QRectF&)>& visit);
  void highlightVisibleLines();
  void placeGutter();
  void paintGutter();

  Language language_;
  QWidget* gutter_;
  std::vector<Mark> marks_;
  std::vector<int> numbers_;  // by line, when there are marks: a gap has none
  int edition_ = 0;           // a line whose state is this has been highlighted
};

// For a bar of scheduleViewTitles(). Without a DAG, as in TVM's logs, there are only the steps.
void offerViews(QTabBar* views, bool hasDag);

// One row of a side-by-side comparison. A side that has no line there is a null string.
struct DiffLine {
  QString left;
  QString right;
  bool same = false;
};

class DiffView : public QWidget {
 public:
  explicit DiffView(Language language);

  void setLanguage(Language language);
  void setLines(const std::vector<DiffLine>& lines);
  // Scrolls to the next (+1) or previous (-1) run of differing lines.
  void jump(int direction);
  int differences() const { return static_cast<int>(runs_.size()); }

 private:
  CodeView* left_;
  CodeView* right_;
  std::vector<int> runs_;  // the first line of each
  int currentRun_ = -1;
};

}  // namespace tilesmith::ui
