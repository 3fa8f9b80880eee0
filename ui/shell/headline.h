// The strip across the window: what is open, how fast it is, and what is running.
#pragma once

#include <QLabel>
#include <QProgressBar>

#include "pages/page.h"
#include "widgets/controls.h"

namespace tilesmith::ui {

class Headline : public Page {
 public:
  explicit Headline(Context& shared);

 private:
  struct Figure {
    QLabel* value;
    QLabel* caption;
    QString help;

    // `detail` goes above the help, in the tooltip.
    void show(const QString& name, const QString& text, Tone tone = Tone::Plain, const QString& detail = {}) const;
  };

  Figure addFigure(const char* name, const QString& help);
  void refresh() override;
  void showTitle();
  void showFigures();
  void showPeer();
  void showActivity();

  QHBoxLayout* layout_;
  ElidedLabel *name_, *facts_, *activity_, *sizes_;
  QComboBox* models_;
  Figure default_, estimated_, measured_, speedUp_, overPeer_, trials_, tuned_;
  QPushButton* compare_ = nullptr;  // stands in for the figure until there is one
  QLabel* exactness_ = nullptr;
  QProgressBar* bar_;
};

}  // namespace tilesmith::ui
