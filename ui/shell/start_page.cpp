#include "shell/start_page.h"

#include <QAction>
#include <QDir>
#include <QFileInfo>

#include "shell/main_window.h"
#include "theme/units.h"

namespace tilesmith::ui {
namespace {

// A flat button with a title, and under it a line of explanation.
QPushButton* makeChoice(const QString& title, const QString& detail, const Action& action) {
  QPushButton* button = makeButton({}, "choice", action);
  button->setAccessibleName(title);
  button->setCursor(Qt::PointingHandCursor);
  setRole(button, "choice");
  auto* heading = new ElidedLabel(QFont::Medium);
  auto* line = new ElidedLabel;
  heading->setText(title);
  line->setText(detail);
  setTone(heading, Tone::Accent);
  setTone(line, Tone::Muted);
  makeColumn({heading, line}, button)->layout()->setContentsMargins(10, 7, 10, 7);
  button->setFixedHeight(2 * button->fontMetrics().height() + 18);
  return button;
}

QVBoxLayout* makeList(const QString& title) {
  auto* list = new QVBoxLayout;
  list->setSpacing(2);
  QLabel* heading = makeHeading(title);
  heading->setFont(scaledFont(1.15, QFont::Medium));
  heading->setContentsMargins(10, 0, 0, 6);
  list->addWidget(heading);
  return list;
}

class StartPage : public QWidget {
 public:
  explicit StartPage(MainWindow& window) : window_(window) {
    setObjectName("startPage");
    auto* lists = new QHBoxLayout;
    lists->setSpacing(32);
    lists->addLayout(makeChoices(), 1);
    QVBoxLayout* recent = makeList("Recent");
    recent->addLayout(recent_);
    recent->addStretch();
    lists->addLayout(recent, 1);
    auto* card = new QWidget;
    card->setFixedWidth(760);
    auto* column = new QVBoxLayout(card);
    column->setSpacing(30);
    column->addWidget(makeBanner());
    column->addLayout(lists);
    auto* centre = new QVBoxLayout;
    centre->addStretch(2);
    centre->addWidget(card, 0, Qt::AlignHCenter);
    centre->addStretch(3);
    auto* sheet = new QWidget;
    setRole(sheet, "sheet");
    sheet->setLayout(centre);
    auto* placeholder = new Placeholder(sheet);
    placeholder->showContent();
    makeColumn({placeholder}, this);
    Workspace& workspace = window.context().workspace;
    connect(&workspace, &Workspace::openingChanged, this, [placeholder, &workspace] {
      if (!workspace.isOpening()) return placeholder->showContent();
      const std::optional<double> folded = workspace.foldedShare();
      placeholder->showMessage(
          "Opening the model…",
          folded ? "Folding constants: " + percentText(*folded) : "Reading the graph and extracting its tasks.",
          "Cancel", [&workspace] { workspace.close(); });
    });
  }

 protected:
  void showEvent(QShowEvent*) override {
    while (QLayoutItem* item = recent_->takeAt(0)) {
      item->widget()->deleteLater();
      delete item;
    }
    for (const QString& source : recentModels().mid(0, 5)) {
      const QFileInfo file(source);
      const QString place = file.isAbsolute() ? file.path() : "A named workload";
      recent_->addWidget(makeChoice(file.fileName(), place, [this, source] { window_.open({source}); }));
    }
    if (recent_->count() > 0) return;
    QLabel* none = makeLabel("The models that you open will be listed here.", Tone::Muted);
    none->setContentsMargins(10, 7, 0, 0);
    none->setIndent(0);
    recent_->addWidget(none);
  }

 private:
  static QWidget* makeBanner() {
    QLabel* logo = makeLabel();
    logo->setPixmap(applicationIcon().pixmap(60, 60));
    logo->setContentsMargins(8, 0, 10, 0);
    QLabel* name = makeLabel("Tilesmith");
    name->setFont(scaledFont(2.3, QFont::Medium));
    QLabel* motto =
        makeLabel("Open a model, find its fastest schedules on this CPU, and export it as a library.", Tone::Muted);
    motto->setFont(scaledFont(1.1));
    return makeRow({logo, makeColumn({name, motto}), nullptr});
  }

  QVBoxLayout* makeChoices() {
    QVBoxLayout* list = makeList("Start");
    const auto add = [&](const char* action, const QString& title, const QString& detail) {
      list->addWidget(makeChoice(title, detail, [this, action] { window_.findChild<QAction*>(action)->trigger(); }));
    };
    add("open", "Open a model…", "An ONNX file. You can also drop one on this window.");
    add("sample", "Try the sample", "A small CNN that tunes in half a minute.");
    add("workload", "Write a workload…", "A matmul, a convolution, or a formula of your own.");
    add("browse", "Browse the records", "Every task and trial in the store, with no model.");
    add("tutorial", "Read the tutorial", "From a model to a C program in ten minutes.");
    list->addStretch();
    return list;
  }

  MainWindow& window_;
  QVBoxLayout* recent_ = new QVBoxLayout;
};

}  // namespace

QWidget* makeStartPage(MainWindow& window) { return new StartPage(window); }

}  // namespace tilesmith::ui
