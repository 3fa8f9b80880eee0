// Small parts that every page is made of. Labels made here show their text as it is, never as markup.
#pragma once

#include <QBoxLayout>
#include <QCheckBox>
#include <QComboBox>
#include <QDockWidget>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>
#include <QSpinBox>
#include <QStackedWidget>
#include <QTabBar>
#include <QToolButton>
#include <functional>
#include <initializer_list>

#include "theme/theme.h"

namespace tilesmith::ui {

using Action = std::function<void()>;

// Chooses among the style sheet's looks, such as "primary" or "sheet".
void setRole(QWidget* widget, const char* role);
void setTone(QLabel* label, Tone tone);

QLabel* makeLabel(const QString& text = {}, Tone tone = Tone::Plain);
QLabel* makeParagraph(const QString& text = {}, Tone tone = Tone::Plain);  // wraps, and can be copied
QLabel* makeHeading(const QString& text);
QPushButton* makeButton(const QString& text, const char* name, const Action& action);
QPushButton* makePrimaryButton(const QString& text, const char* name, const Action& action);
QToolButton* makeToolButton(const QString& iconName, const QString& tip, const Action& action);
QComboBox* makeComboBox(const QStringList& items, const char* name, const Action& chosen = {});
// Offers the common targets, and takes any other. Empty, it shows `placeholder`.
QComboBox* makeTargetBox(const QString& placeholder);
QCheckBox* makeCheckBox(const QString& text, const char* name, bool checked, const Action& toggled = {});
// `lowestText`, if there is one, stands for `minimum`.
QSpinBox* makeSpinBox(const char* name, int minimum, int maximum, const QString& lowestText = {});
QTabBar* makeTabBar(const QStringList& titles, const char* name, const Action& changed);
QLineEdit* makeSearchBox(const QString& placeholder);

// A row of controls above a view. A null pointer takes up the free room.
QWidget* makeStrip(std::initializer_list<QWidget*> widgets);
// The same with no frame, for a field of a form.
QWidget* makeRow(std::initializer_list<QWidget*> widgets);
// Stacks widgets with no gaps; the last one takes the free room.
QWidget* makeColumn(std::initializer_list<QWidget*> widgets, QWidget* into = nullptr);
QWidget* makeSplit(Qt::Orientation orientation, std::initializer_list<std::pair<QWidget*, int>> widgetsAndShares);

// `title` takes the place of the title bar, and drags the dock as that would.
QDockWidget* makeDock(const QString& name, QWidget* title, QWidget* content);

// Asks for a file to write and calls `save`, which says whether it could. A failure is shown with the file's name.
// `filters` is as QFileDialog's, and a name typed without a suffix gets that of the chosen filter.
void askToSave(QWidget* parent, const QString& title, const QString& filters,
               const std::function<bool(const QString& path)>& save);
bool saveText(const QString& path, const QString& text);
// With no filters, asks for a folder.
void askToOpen(QWidget* parent, const QString& title, const QString& filters,
               const std::function<void(const QString& path)>& open);

// One line that ends in an ellipsis rather than widen its window.
class ElidedLabel : public QLabel {
 public:
  explicit ElidedLabel(QFont::Weight weight = QFont::Normal);

 protected:
  void paintEvent(QPaintEvent* event) override;
};

// Shows its content, or else says why there is none and what to do next.
class Placeholder : public QStackedWidget {
 public:
  explicit Placeholder(QWidget* content);

  void showContent();
  void showMessage(const QString& title, const QString& advice = {}, const QString& button = {}, Action action = {});
  bool showsContent() const { return currentIndex() == 1; }

 private:
  QLabel* title_;
  QLabel* advice_;
  QPushButton* button_;
  Action action_;
};

}  // namespace tilesmith::ui
