#include "widgets/controls.h"

#include <QFileDialog>
#include <QMessageBox>
#include <QPainter>
#include <QSaveFile>
#include <QSplitter>
#include <QStyle>
#include <QStyledItemDelegate>

#include "theme/units.h"

namespace tilesmith::ui {

void setRole(QWidget* widget, const char* role) {
  if (widget->property("role").toString() == role) return;
  widget->setProperty("role", role);
  widget->setAttribute(Qt::WA_StyledBackground);
  if (!widget->testAttribute(Qt::WA_WState_Polished)) return;
  widget->style()->unpolish(widget);
  widget->style()->polish(widget);
}

void setTone(QLabel* label, Tone tone) {
  switch (tone) {
    case Tone::Muted: return setRole(label, "muted");
    case Tone::Accent: return setRole(label, "accent");
    case Tone::Good: return setRole(label, "good");
    case Tone::Warning: return setRole(label, "warning");
    case Tone::Bad: return setRole(label, "bad");
    default: return setRole(label, "");
  }
}

QLabel* makeLabel(const QString& text, Tone tone) {
  auto* label = new QLabel;
  label->setTextFormat(Qt::PlainText);
  label->setText(text);
  setTone(label, tone);
  return label;
}

QLabel* makeParagraph(const QString& text, Tone tone) {
  QLabel* label = makeLabel(text, tone);
  label->setWordWrap(true);
  label->setTextInteractionFlags(Qt::TextSelectableByMouse);
  return label;
}

QLabel* makeHeading(const QString& text) {
  QLabel* label = makeLabel(text);
  label->setFont(scaledFont(1, QFont::Medium));
  return label;
}

QPushButton* makeButton(const QString& text, const char* name, const Action& action) {
  auto* button = new QPushButton(text);
  button->setObjectName(name);
  button->setAutoDefault(false);
  QObject::connect(button, &QPushButton::clicked, button, action);
  return button;
}

QPushButton* makePrimaryButton(const QString& text, const char* name, const Action& action) {
  QPushButton* button = makeButton(text, name, action);
  setRole(button, "primary");
  return button;
}

QToolButton* makeToolButton(const QString& iconName, const QString& tip, const Action& action) {
  auto* button = new QToolButton;
  button->setObjectName(iconName);
  button->setIcon(icon(iconName));
  button->setToolTip(tip);
  button->setAccessibleName(tip);
  QObject::connect(button, &QToolButton::clicked, button, action);
  return button;
}

QComboBox* makeComboBox(const QStringList& items, const char* name, const Action& chosen) {
  auto* box = new QComboBox;
  box->setObjectName(name);
  box->setItemDelegate(new QStyledItemDelegate(box));  // Fusion's own ignores the style sheet
  box->addItems(items);
  if (chosen) QObject::connect(box, &QComboBox::activated, box, chosen);
  return box;
}

QComboBox* makeTargetBox(const QString& placeholder) {
  QComboBox* box =
      makeComboBox({"native", "x86-64-v3", "x86-64-v4", "aarch64-linux-gnu", "cortex-a76", "neoverse-n1"}, "target");
  box->setEditable(true);
  box->setInsertPolicy(QComboBox::NoInsert);
  box->setCurrentIndex(-1);
  box->lineEdit()->setPlaceholderText(placeholder);
  box->setToolTip("native, a CPU such as znver4, or TRIPLE:CPU. x86-64-v3 has AVX2, and x86-64-v4 has AVX-512.");
  return box;
}

QCheckBox* makeCheckBox(const QString& text, const char* name, bool checked, const Action& toggled) {
  auto* box = new QCheckBox(text);
  box->setObjectName(name);
  box->setChecked(checked);
  if (toggled) QObject::connect(box, &QCheckBox::toggled, box, toggled);
  return box;
}

QSpinBox* makeSpinBox(const char* name, int minimum, int maximum, const QString& lowestText) {
  auto* box = new QSpinBox;
  box->setObjectName(name);
  box->setRange(minimum, maximum);
  box->setSpecialValueText(lowestText);
  box->setKeyboardTracking(false);
  return box;
}

QTabBar* makeTabBar(const QStringList& titles, const char* name, const Action& changed) {
  auto* bar = new QTabBar;
  bar->setObjectName(name);
  bar->setExpanding(false);
  bar->setUsesScrollButtons(false);
  for (const QString& title : titles) bar->addTab(title);
  QObject::connect(bar, &QTabBar::currentChanged, bar, changed);
  return bar;
}

QLineEdit* makeSearchBox(const QString& placeholder) {
  auto* box = new QLineEdit;
  box->setObjectName("search");
  box->setPlaceholderText(placeholder);
  box->setClearButtonEnabled(true);
  box->addAction(icon("search", QColor(0x858d9c)), QLineEdit::LeadingPosition);
  box->setMaximumWidth(240);
  return box;
}

QWidget* makeStrip(std::initializer_list<QWidget*> widgets) {
  QWidget* strip = makeRow(widgets);
  setRole(strip, "strip");
  strip->layout()->setContentsMargins(8, 0, 8, 1);
  static_cast<QBoxLayout*>(strip->layout())->addStrut(strip->fontMetrics().height() + 19);
  return strip;
}

QWidget* makeRow(std::initializer_list<QWidget*> widgets) {
  auto* row = new QWidget;
  auto* layout = new QHBoxLayout(row);
  layout->setContentsMargins(0, 0, 0, 0);
  layout->setSpacing(6);
  for (QWidget* widget : widgets) {
    if (widget == nullptr) {
      layout->addStretch();
    } else {
      layout->addWidget(widget, 0, qobject_cast<QTabBar*>(widget) != nullptr ? Qt::AlignBottom : Qt::Alignment());
    }
  }
  return row;
}

QWidget* makeColumn(std::initializer_list<QWidget*> widgets, QWidget* into) {
  QWidget* column = into != nullptr ? into : new QWidget;
  auto* layout = new QVBoxLayout(column);
  layout->setContentsMargins(0, 0, 0, 0);
  layout->setSpacing(0);
  for (QWidget* widget : widgets) layout->addWidget(widget);
  layout->setStretch(layout->count() - 1, 1);
  return column;
}

QWidget* makeSplit(Qt::Orientation orientation, std::initializer_list<std::pair<QWidget*, int>> widgetsAndShares) {
  auto* splitter = new QSplitter(orientation);
  splitter->setHandleWidth(1);
  QList<int> sizes;
  for (const auto& [widget, share] : widgetsAndShares) {
    splitter->addWidget(widget);
    sizes << share * 1000;  // larger than any window, so that only the proportions count
  }
  splitter->setSizes(sizes);
  return splitter;
}

QDockWidget* makeDock(const QString& name, QWidget* title, QWidget* content) {
  auto* dock = new QDockWidget(name);
  dock->setObjectName(name + "Dock");
  dock->setTitleBarWidget(title);
  dock->setWidget(content);
  return dock;
}

void askToSave(QWidget* parent, const QString& title, const QString& filters,
               const std::function<bool(const QString&)>& save) {
  auto* dialog = new QFileDialog(parent, title, {}, filters);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  const auto followFilter = [dialog](const QString& filter) {
    dialog->setDefaultSuffix(filter.section("*.", 1, 1).section(')', 0, 0).trimmed());
  };
  followFilter(filters);
  QObject::connect(dialog, &QFileDialog::filterSelected, dialog, followFilter);
  QObject::connect(dialog, &QFileDialog::fileSelected, parent, [parent, title, save](const QString& path) {
    if (save(path)) return;
    auto* box = new QMessageBox(QMessageBox::Warning, title, {}, QMessageBox::Ok, parent);
    box->setTextFormat(Qt::PlainText);
    box->setText("Cannot write " + path + ". Check the folder's permissions and free space.");
    box->setAttribute(Qt::WA_DeleteOnClose);
    box->open();
  });
  dialog->open();
}

bool saveText(const QString& path, const QString& text) {
  QSaveFile file(path);
  return file.open(QIODevice::WriteOnly) && file.write(text.toUtf8()) >= 0 && file.commit();
}

void askToOpen(QWidget* parent, const QString& title, const QString& filters,
               const std::function<void(const QString&)>& open) {
  auto* dialog = new QFileDialog(parent, title, {}, filters);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setFileMode(filters.isEmpty() ? QFileDialog::Directory : QFileDialog::ExistingFile);
  QObject::connect(dialog, &QFileDialog::fileSelected, parent, open, Qt::QueuedConnection);
  dialog->open();
}

ElidedLabel::ElidedLabel(QFont::Weight weight) {
  setTextFormat(Qt::PlainText);
  setFont(scaledFont(1, weight));
  QSizePolicy policy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  policy.setHorizontalStretch(1);
  setSizePolicy(policy);
}

void ElidedLabel::paintEvent(QPaintEvent*) {
  const QString shown = fontMetrics().elidedText(text().simplified(), Qt::ElideRight, contentsRect().width());
  setToolTip(shown == text() ? QString() : plainTip(text()));
  QPainter(this).drawText(contentsRect(), alignment().toInt(), shown);
}

Placeholder::Placeholder(QWidget* content)
    : title_(makeParagraph()),
      advice_(makeParagraph({}, Tone::Muted)),
      button_(makeButton({}, "placeholderAction", [this] { Action{action_}(); })) {
  auto* sheet = new QWidget;
  setRole(sheet, "sheet");
  title_->setFont(scaledFont(1.2, QFont::Medium));
  auto* layout = new QVBoxLayout(sheet);
  layout->setContentsMargins(32, 8, 32, 8);
  layout->addStretch(2);
  for (QLabel* label : {title_, advice_}) {
    label->setAlignment(Qt::AlignCenter);
    layout->addWidget(label);
  }
  layout->addSpacing(6);
  layout->addWidget(button_, 0, Qt::AlignCenter);
  layout->addStretch(3);
  button_->hide();
  addWidget(sheet);
  addWidget(content);
}

void Placeholder::showContent() { setCurrentIndex(1); }

void Placeholder::showMessage(const QString& title, const QString& advice, const QString& button, Action action) {
  title_->setText(title);
  advice_->setText(advice);
  button_->setText(button);
  button_->setVisible(!button.isEmpty());
  action_ = std::move(action);
  setCurrentIndex(0);
}

}  // namespace tilesmith::ui
