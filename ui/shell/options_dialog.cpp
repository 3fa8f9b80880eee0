// Every option of tuning, and the machines that time its trials.
#include <QDoubleSpinBox>
#include <QPlainTextEdit>
#include <limits>

#include "measure/worker_pool.h"
#include "runner/probe.h"
#include "shell/cpus_text.h"
#include "shell/dialogs.h"
#include "shell/main_window.h"
#include "theme/units.h"

namespace tilesmith::ui {
namespace {

constexpr int largest = std::numeric_limits<int>::max();

// Each control is made for one field of a copy of the preferences, and writes to it when the dialog is accepted.
class PreferencesDialog : public Dialog {
 protected:
  PreferencesDialog(MainWindow& window, const char* name, const QString& title)
      : Dialog(&window, name, title, "OK"), edited(window.context().preferences()), context_(window.context()) {}

  QCheckBox* flag(const QString& text, const char* name, bool& field) {
    QCheckBox* box = makeCheckBox(text, name, field);
    readers.push_back([box, &field] { field = box->isChecked(); });
    return box;
  }

  template <typename Enum>
  QComboBox* choice(const QStringList& items, const char* name, Enum& field) {
    QComboBox* box = makeComboBox(items, name);
    box->setCurrentIndex(static_cast<int>(field));
    readers.push_back([box, &field] { field = static_cast<Enum>(box->currentIndex()); });
    return box;
  }

  // 0 shows as `zeroText`. The field holds `scale` times what is shown.
  template <typename Number>
  QSpinBox* whole(const char* name, const QString& zeroText, const QString& unit, Number& field, Number scale = 1) {
    QSpinBox* box = makeSpinBox(name, 0, largest, zeroText);
    box->setSuffix(unit);
    box->setValue(static_cast<int>(field / scale));
    readers.push_back([box, &field, scale] { field = static_cast<Number>(box->value()) * scale; });
    return box;
  }

  template <typename Number>
  QDoubleSpinBox* limit(const char* name, const QString& noneText, const QString& unit, int decimals,
                        std::optional<Number>& field) {
    auto* box = new QDoubleSpinBox;
    box->setObjectName(name);
    box->setRange(0, largest);
    box->setDecimals(decimals);
    box->setSpecialValueText(noneText);
    box->setSuffix(unit);
    box->setValue(static_cast<double>(field.value_or(0)));
    readers.push_back(
        [box, &field] { field = box->value() > 0 ? std::optional(static_cast<Number>(box->value())) : std::nullopt; });
    return box;
  }

  void read() {
    for (const Action& reader : readers) reader();
  }

  bool apply() override {
    read();
    try {
      if (!edited.machine.target.empty()) parse_target(edited.machine.target);
    } catch (const UserError& error) {
      fault->setText(qt(error.what()));
      return false;
    }
    return context_.setPreferences(edited);
  }

  Preferences edited;
  std::vector<Action> readers;

 private:
  Context& context_;
};

class OptionsDialog : public PreferencesDialog {
 public:
  explicit OptionsDialog(MainWindow& window) : PreferencesDialog(window, "optionsDialog", "Tuning options") {
    auto* columns = new QHBoxLayout;
    auto *left = new QVBoxLayout, *right = new QVBoxLayout;
    columns->setSpacing(32);
    addSearch(addSection(left, "Search"));
    addTasks(addSection(left, "Tasks"));
    addLimits(addSection(right, "Stop before the budget is spent"));
    addWorkers(addSection(right, "Workers"));
    for (QVBoxLayout* column : {left, right}) {
      column->setSpacing(18);
      column->addStretch();
      columns->addLayout(column, 1);
    }
    content->addLayout(columns);
  }

 private:
  void addSearch(QFormLayout* form) {
    TuneOptions& tuning = edited.tuning;
    form->addRow("Method", choice({"Guided by the cost model", "Random sampling"}, "search", tuning.search));
    form->addRow("Next task",
                 choice({"The most promising (gradient)", "Each in turn (round-robin)"}, "policy", tuning.policy));
    form->addRow("Seed", whole("seed", {}, {}, tuning.seed));
    form->addRow(flag("Start from the schedules of similar tasks", "transfer", tuning.transfer));
    form->addRow(flag("Confirm the winners inside the whole model", "confirm", tuning.confirm_in_model));
  }

  void addTasks(QFormLayout* form) {
    QComboBox* target = makeTargetBox("the CPU that times the trials");
    target->setEditText(qt(edited.machine.target));
    readers.push_back([this, target] { edited.machine.target = target->currentText().trimmed().toStdString(); });
    form->addRow("Build for", target);
    form->addRow(flag("Fuse operators, or else a task for each", "fuse", edited.fuse));
    form->addRow(flag("Allow Winograd and Strassen, which round more", "winograd", edited.machine.winograd));
    form->addRow("Extra weights", limit("weightBudget", "up to about half", " MiB", 0, edited.weightBudgetMib));
    form->addRow(flag("Multiply in bfloat16, which costs accuracy", "bfloat16", edited.bfloat16));
    form->addRow(flag("Use the compile cache", "cache", edited.machine.cache));
  }

  void addLimits(QFormLayout* form) {
    TuneOptions& tuning = edited.tuning;
    form->addRow("After", limit("trialLimit", "no limit of trials", " trials", 0, tuning.trials));
    form->addRow("At a latency of", limit("goal", "no goal", " ms", 3, tuning.goal_ms));
    form->addRow("With no gain in", limit("patience", "never", " trials", 0, tuning.patience));
    form->addRow("Leave a task with no gain in", limit("taskPatience", "never", " trials", 0, tuning.task_patience));
  }

  void addWorkers(QFormLayout* form) {
    Settings& machine = edited.machine;
    form->addRow("Builders", whole("builders", "one for each core", {}, machine.builders));
    form->addRow("Deadline to build a candidate", limit("buildSeconds", "standard", " s", 1, machine.build_seconds));
    form->addRow("Deadline to time it", limit("runSeconds", "standard", " s", 1, machine.run_seconds));
    form->addRow("Memory for each",
                 whole("memory", "half of the machine's", " MiB", machine.worker_memory_bytes, int64_t{1} << 20));
  }
};

QString probeText(const std::string& command, const std::stop_token& stop) {
  const QString name = command.empty() ? "This machine" : qt(command);
  try {
    const RunnerInfo info = probe_runner(command, stop);
    return "OK      " + name + "\n        " + qt(info.host) + ": " + qt(info.target.name()) + ", " +
           cpusText(info.counts) + ", round trip " + timeText(info.round_trip_seconds * 1e3);
  } catch (const UserError& error) {
    return "FAILED  " + name + "\n        " + qt(error.what()).replace('\n', "\n        ");
  }
}

class RunnersDialog : public PreferencesDialog {
 public:
  explicit RunnersDialog(MainWindow& window) : PreferencesDialog(window, "runnersDialog", "Runners") {
    content->setSpacing(14);
    content->addWidget(
        makeParagraph("Trials are built here and timed by runners. With none, they are timed on this machine. "
                      "Each other machine needs tilesmith-runner, and a login that asks no password.",
                      Tone::Muted));
    addCommands(addSection(content, "Commands that start a runner, one a line"));
    QFormLayout* slurm = addSection(content, "Slurm");
    auto* options = new QLineEdit(qt(edited.machine.srun_options));
    options->setPlaceholderText("--partition=cpu --cpus-per-task=8 --exclusive");
    readers.push_back([this, options] { edited.machine.srun_options = options->text().trimmed().toStdString(); });
    QSpinBox* tasks = whole("slurmTasks", "none", {}, edited.machine.slurm_tasks);
    tasks->setMaximum(1024);
    slurm->addRow("Tasks", makeRow({tasks, makeLabel("  srun options"), options}));
    results_->setObjectName("probeResults");
    results_->setReadOnly(true);
    results_->setFont(codeFont());
    results_->setPlaceholderText("The test starts each runner, and reports its CPU.");
    content->addWidget(results_, 1);
    buttons->insertWidget(0, makeButton("Test the connections", "probe", [this] { probe(); }));
    resize(660, 500);
  }

 private:
  void addCommands(QFormLayout* form) {
    auto* commands = new QPlainTextEdit;
    commands->setObjectName("runnerCommands");
    commands->setFont(codeFont());
    commands->setTabChangesFocus(true);
    commands->setMaximumHeight(90);
    commands->setPlaceholderText("ssh board tilesmith-runner");
    for (const std::string& command : edited.machine.runners) commands->appendPlainText(qt(command));
    readers.push_back([this, commands] {
      edited.machine.runners.clear();
      for (const QString& line : commands->toPlainText().split('\n')) {
        if (!line.trimmed().isEmpty()) edited.machine.runners.push_back(line.trimmed().toStdString());
      }
    });
    form->addRow(commands);
  }

  void probe() {
    read();
    std::vector<std::string> commands = edited.machine.runners;
    if (edited.machine.slurm_tasks > 0) commands.push_back(slurm_runners(1, edited.machine.srun_options).front());
    if (commands.empty()) commands.emplace_back();
    results_->setPlainText("Testing " + plural(std::ssize(commands), "runner") + "…");
    job_.cancel();
    for (const std::string& command : commands) {
      job_.enqueue([command](const std::stop_token& stop) { return probeText(command, stop); },
                   [this](const QString& text) { results_->appendPlainText(text); },
                   [this](const QString& cause) { results_->appendPlainText(cause); });
    }
  }

  QPlainTextEdit* results_ = new QPlainTextEdit;
  Job job_;
};

}  // namespace

void showOptionsDialog(MainWindow& window) { (new OptionsDialog(window))->open(); }

void showRunnersDialog(MainWindow& window) { (new RunnersDialog(window))->open(); }

}  // namespace tilesmith::ui
