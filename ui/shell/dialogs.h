// The window's dialogs. Each call returns at once, and its dialog deletes itself when it closes.
#pragma once

#include <QDialog>
#include <QFormLayout>

#include "widgets/controls.h"

namespace tilesmith::ui {

class MainWindow;

void showSizesDialog(MainWindow& window);  // for the current model
void showOptionsDialog(MainWindow& window);
void showRunnersDialog(MainWindow& window);
void showPeersDialog(MainWindow& window);
void showWorkloadDialog(MainWindow& window);
void showManual(QWidget* parent, const QString& page);

// A column of content above a line for a fault and the buttons.
class Dialog : public QDialog {
 protected:
  Dialog(QWidget* parent, const char* name, const QString& title, const QString& acceptText) : QDialog(parent) {
    setObjectName(name);
    setWindowTitle(title);
    setAttribute(Qt::WA_DeleteOnClose);
    fault->setObjectName("fault");
    confirm = makePrimaryButton(acceptText, "accept", [this] {
      if (apply()) accept();
    });
    confirm->setDefault(true);
    auto* frame = new QVBoxLayout(this);
    frame->setContentsMargins(16, 14, 16, 14);
    frame->setSpacing(12);
    frame->addLayout(content, 1);
    buttons->addWidget(fault, 1);
    buttons->addWidget(makeButton("Cancel", "cancel", [this] { reject(); }));
    buttons->addWidget(confirm);
    buttons->setSpacing(6);
    frame->addLayout(buttons);
  }

  // The keyboard starts in the first field, which Qt's order puts after the buttons.
  void showEvent(QShowEvent* event) override {
    QDialog::showEvent(event);
    if (focusWidget() != nullptr && qobject_cast<QPushButton*>(focusWidget()) == nullptr) return;
    confirm->setFocus();
    focusNextChild();
  }

  // Acts on what was entered, or else shows a fault and returns false.
  virtual bool apply() = 0;

  static QFormLayout* addSection(QBoxLayout* into, const QString& title) {
    auto* form = new QFormLayout;
    form->setVerticalSpacing(6);
    form->setFieldGrowthPolicy(QFormLayout::AllNonFixedFieldsGrow);
    form->addRow(makeHeading(title));
    into->addLayout(form);
    return form;
  }

  QVBoxLayout* content = new QVBoxLayout;
  QHBoxLayout* buttons = new QHBoxLayout;
  QPushButton* confirm = nullptr;
  QLabel* fault = makeParagraph({}, Tone::Bad);
};

}  // namespace tilesmith::ui
