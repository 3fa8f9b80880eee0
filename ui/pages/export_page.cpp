// Writes the library, after showing which schedule each task will get.
#include <QApplication>
#include <QClipboard>
#include <QDesktopServices>
#include <QDir>
#include <QFileInfo>
#include <QFormLayout>
#include <QUrl>
#include <map>

#include "pages/export_command.h"
#include "pages/page.h"
#include "pages/pages.h"
#include "session/deployment.h"
#include "theme/units.h"
#include "widgets/controls.h"
#include "widgets/table_view.h"

namespace tilesmith::ui {
namespace {

struct PlannedTask {
  std::string key;
  QString name;
  Selection selection;
  Time time;
};

QString countsText(const std::vector<Selection>& selections) {
  std::map<ScheduleStatus, int> counts;
  for (const Selection& selection : selections) ++counts[status_of(selection)];
  QStringList parts;
  for (const auto& [status, count] : counts) parts << QString::number(count) + ' ' + qt(to_string(status));
  return parts.join(", ");
}

QString contentsText(const ExportSummary& summary) {
  return plural(std::ssize(summary.files), "file") + ", " + bytesText(static_cast<double>(summary.weights_bytes)) +
         " of weights, " + bytesText(static_cast<double>(summary.workspace_bytes)) + " of workspace" +
         (summary.state_bytes > 0 ? ", " + bytesText(static_cast<double>(summary.state_bytes)) + " of state" : "");
}

class ExportPage : public Page {
 public:
  explicit ExportPage(Context& shared) : Page(shared, "Export") {
    const auto selection = [this](int i) -> const Selection& { return plan_->item(i).selection; };
    plan_->setColumns({
        {.title = "Task", .text = [this](int i) { return plan_->item(i).name; }, .names = true},
        {.title = "Schedule",
         .text = [selection](int i) { return qt(to_string(status_of(selection(i)))); },
         .tone =
             [selection](int i) {
               return selection(i).missed()                              ? Tone::Warning
                      : selection(i).source == Selection::Source::Pinned ? Tone::Violet
                      : selection(i).searched                            ? Tone::Good
                                                                         : Tone::Muted;
             },
         .width = 12},
        {.title = "Trial",
         .number = [selection](int i) { return known(selection(i).trial.value); },
         .unit = Unit::Id,
         .width = 6},
        {.title = "Time", .time = [this](int i) { return plan_->item(i).time; }, .width = 9},
        {.title = "Note",
         .text = [selection](int i) { return qt(selection(i).note); },
         .tone = [](int) { return Tone::Muted; }},
    });
    table_ = new TableView(plan_, "exportPlan");
    table_->onSelection([this] {
      if (const std::vector<int> items = table_->selectedItems(); items.size() == 1)
        focus.selectTasks({plan_->item(items[0]).key});
    });
    setTone(counts_, Tone::Muted);
    placeholder_ = new Placeholder(makeColumn({makeForm(), makeStrip({makeHeading("Schedules"), counts_}), table_}));
    makeColumn({placeholder_}, this);
    refreshOn(workspace, &Workspace::snapshotChanged);
    refreshOn(context, &Context::stateChanged);
  }

 private:
  QWidget* makeForm() {
    folder_->setObjectName("exportFolder");
    name_->setObjectName("exportName");
    result_->setObjectName("exportResult");
    command_->setObjectName("exportCommand");
    name_->setToolTip("The prefix of the files and of the C functions");
    borrow_->setToolTip("Give an untuned task the schedule of a similar task or of another platform");
    strict_->setToolTip("Refuse to export if a task has no trial on the target");
    command_->setReadOnly(true);
    command_->setFont(codeFont());
    for (QLineEdit* edit : {folder_, name_}) connect(edit, &QLineEdit::textChanged, this, &ExportPage::showCommand);
    connect(target_, &QComboBox::activated, this, &ExportPage::invalidate);
    connect(target_->lineEdit(), &QLineEdit::editingFinished, this, &ExportPage::invalidate);
    auto* sheet = new QWidget;
    setRole(sheet, "strip");
    auto* form = new QFormLayout(sheet);
    form->setContentsMargins(12, 10, 10, 11);
    form->addRow("Folder", makeRow({folder_, makeButton("Browse…", "browseExport", [this] {
                                      askToOpen(this, "Export into", {},
                                                [this](const QString& path) { folder_->setText(path); });
                                    })}));
    form->addRow("Name", makeRow({name_, makeLabel("  Target"), target_, borrow_, strict_}));
    form->addRow("Command", makeRow({command_, makeToolButton("copy", "Copy the command", [this] {
                                       QApplication::clipboard()->setText(command_->text());
                                     })}));
    setTone(remark_, Tone::Muted);
    QWidget* last = makeRow({export_, makeColumn({result_, remark_}), reveal_});
    static_cast<QBoxLayout*>(last->layout())->setStretch(1, 1);
    last->layout()->setSpacing(12);
    form->addRow(QString(), last);
    refused_->setObjectName("refusedSizes");
    form->addRow(QString(), refused_);
    return sheet;
  }

  Settings settings() const {
    Settings result = workspace.session()->settings();
    if (const QString target = target_->currentText().trimmed(); !target.isEmpty())
      result.target = target.toStdString();
    return result;
  }

  ExportRequest request() const {
    QString folder = folder_->text().trimmed();
    if (folder.startsWith("~/")) folder.replace(0, 1, QDir::homePath());
    return {toPath(folder), name_->text().trimmed().toStdString(), strict_->isChecked(), borrow_->isChecked()};
  }

  void refresh() override {
    const bool another = std::exchange(model_, workspace.model()) != workspace.model();
    if (!model_ || !model_->is_complete()) {
      return placeholder_->showMessage("There is no whole model to export",
                                       model_ ? "The Model page lists what is missing." : "Open a model first.");
    }
    placeholder_->showContent();
    if (another) {
      const QString name = qt(default_export_name(model_->name()));
      name_->setText(name);
      folder_->setText(
          QDir(QFileInfo(".").isWritable() ? QDir::currentPath() : QDir::homePath()).filePath(name + "_export"));
      plan_->replace({});
      say({}, Tone::Muted);
    }
    showCommand();
    planner_.start(
        [open = workspace.session(), wanted = settings(), model = model_,
         borrow = borrow_->isChecked()](const std::stop_token& stop) {
          // The session that is open already knows its runner's CPU.
          const SessionPtr session = wanted == open->settings() ? open : std::make_shared<const Session>(wanted);
          session->target(stop);
          return plan_export(*session, *model, borrow);
        },
        [this, model = model_](const std::vector<Selection>& selections) { showPlan(*model, selections); },
        [this](const QString& cause) {
          plan_->replace({});
          counts_->clear();
          table_->setEmptyText(cause);
        });
  }

  void showCommand() {
    if (!model_ || !workspace.isOpen()) return;
    command_->setText(model_->source.empty() ? "" : qt(exportCommand(settings(), *model_, request())));
    command_->setPlaceholderText("Save the workload as a file to export it from the command line.");
    command_->setCursorPosition(0);
    export_->setEnabled(context.isMachineFree() && !request().folder.empty());
    export_->setToolTip(context.isMachineFree() ? "" : "Pause or stop tuning first");
  }

  void showPlan(const Model& model, const std::vector<Selection>& selections) {
    std::vector<PlannedTask> tasks;
    for (size_t i = 0; i < selections.size(); ++i) {
      const Selection& selection = selections[i];
      const TaskRow* row = workspace.snapshot().task(model.program.tasks[i].key);
      const Time time = selection.missed() ? estimated_time(selection.ms) : corrected_time(selection.ms);
      tasks.push_back({model.program.tasks[i].key, qt(model.program.tasks[i].name), selection,
                       row != nullptr && row->time.ms == time.ms ? row->time : time});
    }
    plan_->update(std::move(tasks));
    counts_->setText(countsText(selections));
    if (exported_ && *exported_ != selected_steps(selections)) {
      say("The last export is outdated: it has other schedules than these.", Tone::Warning);
    }
  }

  void say(const QString& text, Tone tone, const QString& remark = {}) {
    exported_.reset();
    refused_->hide();
    remark_->setText(remark);
    remark_->setVisible(!remark.isEmpty());
    result_->setText(text);
    setTone(result_, tone);
    reveal_->setVisible(tone == Tone::Good || tone == Tone::Warning);
  }

  void write() {
    say("Exporting…", Tone::Muted);
    written_ = QFileInfo(pathText(request().folder)).absoluteFilePath();
    context.activity.start(
        "Exporting",
        [wanted = settings(), model = model_, what = request()](const std::stop_token& stop,
                                                                const ProgressFunction& progress) {
          return export_model(Session(wanted), *model, what, stop, progress);
        },
        [this](const ExportReport& report) {
          const ExportSummary& summary = report.summary;
          say(summary.checked ? "Exported. The library was reloaded, and its outputs are right."
                              : "Exported, but not checked.",
              summary.checked ? Tone::Good : Tone::Warning,
              summary.notice.empty() ? contentsText(summary) : capitalized(qt(summary.notice)));
          exported_ = selected_steps(report.selections);
          QStringList refusals;
          for (const RefusedSizes& refused : summary.refused) refusals << qt(refused.text);
          refused_->setText(refusals.join('\n'));
          refused_->setVisible(!refusals.isEmpty());
          Q_EMIT workspace.logged("Exported " + contentsText(summary) +
                                  "; schedules: " + countsText(report.selections) + '.');
        },
        [this](const QString& cause) {
          say("Nothing was written.", Tone::Bad);
          context.reporter("Cannot export")(cause);
        });
  }

  ModelPtr model_;
  QString written_;
  std::optional<std::vector<Steps>> exported_;  // the schedules that the result on show is about
  QLineEdit* folder_ = new QLineEdit;
  QLineEdit* name_ = new QLineEdit;
  QComboBox* target_ = makeTargetBox("as tuned");
  QCheckBox* borrow_ = makeCheckBox("Borrow schedules", "borrow", false, [this] { invalidate(); });
  QCheckBox* strict_ = makeCheckBox("Strict", "strict", false, [this] { showCommand(); });
  QLineEdit* command_ = new QLineEdit;
  QPushButton* export_ = makePrimaryButton("Export", "runExport", [this] { write(); });
  ElidedLabel* result_ = new ElidedLabel(QFont::Medium);
  ElidedLabel* remark_ = new ElidedLabel;
  QLabel* refused_ = makeParagraph({}, Tone::Warning);
  QPushButton* reveal_ = makeButton("Show the folder", "revealExport",
                                    [this] { QDesktopServices::openUrl(QUrl::fromLocalFile(written_)); });
  ElidedLabel* counts_ = new ElidedLabel;
  ListModel<PlannedTask>* plan_ = new ListModel<PlannedTask>(this);
  TableView* table_ = nullptr;
  Placeholder* placeholder_ = nullptr;
  Job planner_;
};

}  // namespace

QWidget* makeExportPage(Context& context) { return new ExportPage(context); }

}  // namespace tilesmith::ui
