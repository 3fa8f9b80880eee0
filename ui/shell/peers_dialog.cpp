// Chooses the runtimes to compare with and the Python that has them, and offers to make one that does.
#include <QCheckBox>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QProgressBar>
#include <algorithm>

#include "peers/environment.h"
#include "shell/dialogs.h"
#include "shell/main_window.h"
#include "theme/units.h"

namespace tilesmith::ui {
namespace {

struct Survey {
  QStringList lines;
  bool complete = true;
};

Survey survey(const PeerOptions& options, const std::stop_token& stop) {
  Survey found;
  for (const std::string& name : options.names) {
    try {
      found.lines << "Found " + qt(peer_title(name)) + ' ' + qt(Peer(name, options.python, stop).version()) + '.';
    } catch (const PeerMissing& missing) {
      found.lines << qt(missing.what()) + '.';
      found.complete = false;
    }
  }
  return found;
}

class PeersDialog : public Dialog {
 public:
  explicit PeersDialog(MainWindow& window)
      : Dialog(&window, "peersDialog", "Compare with your runtime", "Compare"), context_(window.context()) {
    const PeerOptions& saved = context_.preferences().peers;
    content->setSpacing(12);
    content->addWidget(
        makeParagraph("Benchmarks and checks then include these runtimes. They run in your own Python, so that the "
                      "version is the one "
                      "that you deploy.",
                      Tone::Muted));
    QFormLayout* form = addSection(content, "Runtimes");
    for (const PeerKind& kind : kPeerKinds) {
      const bool chosen = saved.names.empty() ? boxes_.empty() : std::ranges::count(saved.names, kind.name) > 0;
      boxes_.push_back(makeCheckBox(qt(kind.title), kind.name.data(), chosen, [this] { look(); }));
      form->addRow(boxes_.back());
    }
    python_->setObjectName("python");
    python_->setText(qt(saved.python));
    python_->setPlaceholderText("python3");
    connect(python_, &QLineEdit::editingFinished, this, [this] {
      if (python_->isModified()) look();
    });
    form->addRow("Python", python_);
    log_->setObjectName("peerLog");
    log_->setReadOnly(true);
    content->addWidget(log_, 1);
    bar_->setRange(0, 0);
    bar_->setTextVisible(false);
    content->addWidget(bar_);
    install_->setToolTip(plainTip("Downloads the runtimes with pip, into " + pathText(private_environment())));
    buttons->insertWidget(0, install_);
    resize(620, 400);
    look();
  }

 private:
  PeerOptions options() const {
    PeerOptions chosen{.python = python_->text().trimmed().toStdString()};
    for (const QCheckBox* box : boxes_) {
      if (box->isChecked()) chosen.names.push_back(box->objectName().toStdString());
    }
    return chosen;
  }

  void setState(bool working, bool complete) {
    bar_->setVisible(working);
    install_->setVisible(!working && !complete);
    confirm->setEnabled(!working && complete);
    confirm->setText(options().names.empty() ? "Compare with none" : "Compare");
  }

  Job::Failed reporter() {
    return [this](const QString& cause) {
      log_->appendPlainText(capitalized(cause));
      setState(false, false);
    };
  }

  void look() {
    python_->setModified(false);
    log_->clear();
    setState(true, false);
    job_.start([chosen = options()](const std::stop_token& stop) { return survey(chosen, stop); },
               [this](const Survey& found) {
                 log_->setPlainText(found.lines.join('\n'));
                 setState(false, found.complete);
               },
               reporter());
  }

  void install() {
    setState(true, false);
    const auto onLine = [this](const std::string& line) {
      job_.post([this, line] { log_->appendPlainText(qt(line)); });
    };
    job_.start([chosen = options(), onLine](
                   const std::stop_token& stop) { return install_peers(chosen, private_environment(), onLine, stop); },
               [this](const std::string& python) {
                 python_->setText(qt(python));
                 look();
               },
               reporter());
  }

  bool apply() override {
    Preferences preferences = context_.preferences();
    preferences.peers = options();
    context_.setPreferences(preferences);
    if (!preferences.peers.names.empty()) context_.benchmark();
    return true;
  }

  Context& context_;
  std::vector<QCheckBox*> boxes_;
  QLineEdit* python_ = new QLineEdit;
  QPlainTextEdit* log_ = new QPlainTextEdit;
  QProgressBar* bar_ = new QProgressBar;
  QPushButton* install_ = makeButton("Make a private environment", "installPeers", [this] { install(); });
  Job job_;
};

}  // namespace

void showPeersDialog(MainWindow& window) { (new PeersDialog(window))->open(); }

}  // namespace tilesmith::ui
