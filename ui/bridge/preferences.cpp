#include "bridge/preferences.h"

#include <QSettings>
#include <type_traits>

#include "theme/units.h"

namespace tilesmith::ui {
namespace {

constexpr int mostRecentModels = 8;

// Moves each value one way or the other, so that loading and saving share one list.
class Archive {
 public:
  explicit Archive(bool saving) : saving_(saving) {}

  template <typename Number>
  void field(const char* key, Number& value) {
    using Stored = std::conditional_t<std::is_floating_point_v<Number>, double, qlonglong>;
    value = static_cast<Number>(exchange(key, static_cast<Stored>(value)).template value<Stored>());
  }
  template <typename Number>
  void field(const char* key, std::optional<Number>& value) {
    Number number = value.value_or(0);
    field(key, number);
    value = number > 0 ? std::optional(number) : std::nullopt;
  }
  void field(const char* key, std::string& value) { value = exchange(key, qt(value)).toString().toStdString(); }
  void field(const char* key, std::vector<std::string>& values) {
    QStringList list;
    for (const std::string& value : values) list << qt(value);
    values.clear();
    for (const QString& value : exchange(key, list).toStringList()) values.push_back(value.toStdString());
  }

 private:
  QVariant exchange(const char* key, const QVariant& value) {
    if (saving_) settings_.setValue(key, value);
    return settings_.value(key, value);
  }

  QSettings settings_;
  bool saving_;
};

void exchangeAll(Archive archive, Preferences& all) {
  archive.field("machine/target", all.machine.target);
  archive.field("machine/threads", all.machine.threads);
  archive.field("machine/cache", all.machine.cache);
  archive.field("machine/winograd", all.machine.winograd);
  archive.field("machine/runners", all.machine.runners);
  archive.field("machine/slurmTasks", all.machine.slurm_tasks);
  archive.field("machine/srunOptions", all.machine.srun_options);
  archive.field("machine/builders", all.machine.builders);
  archive.field("machine/buildSeconds", all.machine.build_seconds);
  archive.field("machine/runSeconds", all.machine.run_seconds);
  archive.field("machine/workerMemory", all.machine.worker_memory_bytes);
  archive.field("tuning/seconds", all.tuning.seconds);
  archive.field("tuning/seed", all.tuning.seed);
  archive.field("tuning/search", all.tuning.search);
  archive.field("tuning/policy", all.tuning.policy);
  archive.field("tuning/transfer", all.tuning.transfer);
  archive.field("tuning/confirm", all.tuning.confirm_in_model);
  archive.field("tuning/taskPatience", all.tuning.task_patience);
  archive.field("tuning/patience", all.tuning.patience);
  archive.field("tuning/fuse", all.fuse);
  archive.field("tuning/bfloat16", all.bfloat16);
  archive.field("tuning/weightBudget", all.weightBudgetMib);
  archive.field("peers/names", all.peers.names);
  archive.field("peers/python", all.peers.python);
}

}  // namespace

Preferences loadPreferences() {
  Preferences preferences;
  exchangeAll(Archive(false), preferences);
  return preferences;
}

void savePreferences(Preferences preferences) { exchangeAll(Archive(true), preferences); }

QStringList recentModels() { return QSettings().value("recent").toStringList(); }

void addRecentModel(const QString& source) {
  QStringList recent = recentModels();
  recent.removeAll(source);
  recent.prepend(source);
  QSettings().setValue("recent", recent.mid(0, mostRecentModels));
}

}  // namespace tilesmith::ui
