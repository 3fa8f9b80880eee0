// Opens a named workload, or one that the user writes as formulas. Faults show as they are typed.
#include <QFile>
#include <QListWidget>
#include <QSettings>
#include <QTabWidget>
#include <QTextBlock>
#include <algorithm>

#include "shell/dialogs.h"
#include "shell/main_window.h"
#include "tasks/registry.h"
#include "tasks/workload_text.h"
#include "theme/units.h"
#include "widgets/code_view.h"

namespace tilesmith::ui {
namespace {

const char* const exampleText =
    "# A dense layer. A const tensor is packed ahead of time.\n"
    "input A[128, 768]\n"
    "const B[768, 3072]\n"
    "const bias[3072]\n"
    "\n"
    "C[i, j] = sum(k) A[i, k] * B[k, j]\n"
    "D[i, j] = max(C[i, j] + bias[j], 0)\n";

QString summaryOf(const Dag& dag) { return plural(std::ssize(dag.stages), "stage") + ", " + flopText(dag.flops()); }

class WorkloadDialog : public Dialog {
 public:
  explicit WorkloadDialog(MainWindow& window) : Dialog(&window, "workloadDialog", "Workload", "Open"), window_(window) {
    tabs_->setObjectName("workloadTabs");
    tabs_->addTab(makeEditor(), "Your own");
    tabs_->addTab(makeCatalogue(), "Named");
    content->addWidget(tabs_);
    connect(tabs_, &QTabWidget::currentChanged, this, &WorkloadDialog::validate);
    connect(text_, &QPlainTextEdit::textChanged, this, &WorkloadDialog::validate);
    connect(call_, &QLineEdit::textChanged, this, &WorkloadDialog::validate);
    connect(this, &QDialog::finished, this, [this] { QSettings().setValue("workload", text_->toPlainText()); });
    validate();
    resize(720, 460);
    text_->setFocus();
  }

 private:
  static QWidget* makeTab(QWidget* row, QWidget* body) {
    QWidget* tab = makeColumn({row, body});
    tab->layout()->setContentsMargins(0, 10, 0, 0);
    tab->layout()->setSpacing(8);
    return tab;
  }

  QWidget* makeEditor() {
    text_->setObjectName("workloadText");
    text_->setReadOnly(false);
    text_->setPlainText(QSettings().value("workload", exampleText).toString());
    if (const Document* open = window_.context().workspace.document()) {
      QFile file(open->request.source);
      const bool saved = file.fileName().endsWith(".workload") && file.open(QIODevice::ReadOnly | QIODevice::Text);
      if (saved || !open->request.text.isEmpty()) {
        text_->setPlainText(saved ? QString::fromUtf8(file.readAll()) : open->request.text);
        name_->setText(qt(open->model->name()));
      }
    }
    return makeTab(makeRow({makeLabel("Name"), name_, nullptr,
                            makeButton("The syntax", "syntax", [this] { showManual(this, "workloads.md"); }),
                            makeButton("Save and open…", "saveWorkload", [this] { save(); })}),
                   text_);
  }

  QWidget* makeCatalogue() {
    auto* list = new QListWidget;
    list->setWordWrap(true);
    for (const NamedWorkload& workload : registry_.named())
      list->addItem(qt(workload.signature() + '\n' + workload.summary));
    call_->setObjectName("workloadCall");
    call_->setFont(codeFont());
    connect(list, &QListWidget::currentRowChanged, this,
            [this](int row) { call_->setText(qt(registry_.named().at(static_cast<size_t>(row)).example)); });
    list->setCurrentRow(0);
    return makeTab(makeRow({makeLabel("Call"), call_}), list);
  }

  bool isNamed() const { return tabs_->currentIndex() == 1; }
  QString name() const { return name_->text().trimmed().isEmpty() ? "workload" : name_->text().trimmed(); }

  void underline(int line, int column) {
    const QTextBlock block = text_->document()->findBlockByNumber(line - 1);
    if (!block.isValid()) return;
    QTextEdit::ExtraSelection mark{QTextCursor(block), {}};
    mark.cursor.setPosition(block.position() + std::clamp(column - 1, 0, std::max(0, block.length() - 2)));
    mark.cursor.movePosition(QTextCursor::EndOfBlock, QTextCursor::KeepAnchor);
    mark.format.setBackground(theme().removed);
    mark.format.setUnderlineColor(theme().bad);
    mark.format.setUnderlineStyle(QTextCharFormat::WaveUnderline);
    text_->setExtraSelections({mark});
  }

  bool validate() {
    text_->setExtraSelections({});
    setTone(fault, Tone::Bad);
    try {
      const Workload workload = isNamed() ? registry_.find(call_->text().trimmed().toStdString())
                                          : parse_workload(text_->toPlainText().toStdString(), name().toStdString());
      fault->setText(summaryOf(workload.dag));
      setTone(fault, Tone::Muted);
      return true;
    } catch (const WorkloadTextError& error) {
      fault->setText(QString("Line %1, column %2: ").arg(error.line).arg(error.column) + qt(error.fault));
      underline(error.line, error.column);
    } catch (const UserError& error) {
      fault->setText(qt(error.what()));
    }
    return false;
  }

  bool apply() override {
    if (!validate()) return false;
    window_.open(isNamed() ? OpenRequest{call_->text().trimmed()} : OpenRequest{name(), text_->toPlainText()});
    return true;
  }

  void save() {
    if (!validate()) return;
    askToSave(this, "Save the workload", "Workloads (*.workload)", [this](const QString& path) {
      if (!saveText(path, text_->toPlainText())) return false;
      window_.open({path});
      QMetaObject::invokeMethod(this, &QDialog::accept, Qt::QueuedConnection);
      return true;
    });
  }

  MainWindow& window_;
  WorkloadRegistry registry_;
  QTabWidget* tabs_ = new QTabWidget;
  QLineEdit* name_ = new QLineEdit("workload");
  CodeView* text_ = new CodeView(Language::Formula);
  QLineEdit* call_ = new QLineEdit;
};

}  // namespace

void showWorkloadDialog(MainWindow& window) { (new WorkloadDialog(window))->open(); }

}  // namespace tilesmith::ui
