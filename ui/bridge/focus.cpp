#include "bridge/focus.h"

#include <QStringList>
#include <algorithm>
#include <tuple>
#include <utility>

#include "theme/units.h"
#include "tune/inheritance.h"

namespace tilesmith::ui {
namespace {

struct Reading {
  Standing standing;
  TrialRows rows;
};

auto identity(const Standing& s) {
  return std::tie(s.trials, s.default_trial, s.best, s.pinned, s.baseline, s.best_ms);
}

Reading readNewTrials(const Store& store, const FocusedTask& task, const TrialRows& known, double scale) {
  const Standing standing = store.standing(task.key, task.platform);
  const bool keep = !known->empty() && standing.default_ms == scale;
  std::vector<TrialRow> rows =
      store.trial_rows({.task = task.key, .platform = task.platform, .after = keep ? known->back().id : TrialId()});
  if (keep && rows.empty()) return {standing, known};
  if (keep) rows.insert(rows.begin(), known->begin(), known->end());
  return {standing, std::make_shared<const std::vector<TrialRow>>(std::move(rows))};
}

}  // namespace

Focus::Focus(Workspace& workspace) : workspace_(workspace), trials_(std::make_shared<std::vector<TrialRow>>()) {
  connect(&workspace, &Workspace::contentChanged, this, [this] { selectTasks({}); });
  connect(&workspace, &Workspace::snapshotChanged, this, &Focus::followSnapshot);
}

void Focus::selectTasks(std::vector<std::string> keys) {
  std::erase_if(keys, [this](const std::string& key) { return workspace_.snapshot().task(key) == nullptr; });
  tasks_ = std::move(keys);
  if (tasks_.empty()) return setTask({}, {});
  const TaskRow& row = *workspace_.snapshot().task(tasks_.front());
  lastKey_ = row.key;
  const bool same = row.key == task_.key && row.platform == task_.platform;
  setTask({row.key, qt(row.name), row.flops, row.platform, row.standing}, same ? picked_ : TrialId());
}

void Focus::selectRecord(const StoredTask& task, const Platform& platform, TrialId trial) {
  tasks_.clear();
  const TaskRow* row = workspace_.snapshot().task(task.key);
  if (row != nullptr && row->platform == platform) tasks_.push_back(task.key);
  setTask({task.key, qt(task.name), task.flops, platform}, trial);
}

void Focus::setTask(FocusedTask task, TrialId trial) {
  if (task.key != task_.key || task.platform != task_.platform) {
    task_ = std::move(task);
    trials_ = std::make_shared<std::vector<TrialRow>>();
    ++edition_;
    reader_.cancel();
    readTrials();
    Q_EMIT trialsChanged();
  }
  selectTrials(trial);
  Q_EMIT tasksChanged();
}

void Focus::selectTrials(TrialId trial, TrialId other) {
  picked_ = trial;
  other_ = other;
  selectNode({});
  Q_EMIT trialChanged();
}

void Focus::selectNode(std::vector<Fact> attributes) {
  node_ = std::move(attributes);
  Q_EMIT nodeChanged();
}

const TrialRow* Focus::find(TrialId id) const {
  const auto found = std::ranges::lower_bound(*trials_, id, {}, &TrialRow::id);
  return found != trials_->end() && found->id == id ? &*found : nullptr;
}

bool Focus::canPin() const {
  const TrialRow* row = find(trial());
  return row != nullptr && row->status == TrialStatus::Ok;
}

void Focus::togglePin() {
  picked_ = trial();
  workspace_.write("pin the trial", [task = task_, id = trial()](Store& store) {
    task.standing.pinned == id ? unpin_task(store, task.key, task.platform) : pin_trial(store, id);
  });
}

void Focus::toggleBaseline() {
  workspace_.write("set the baseline", [task = task_, id = trial()](Store& store) {
    task.standing.baseline == id ? store.clear_baseline(task.key, task.platform) : store.set_baseline(id);
  });
}

// With nothing selected, the task that matters most is.
void Focus::followSnapshot() {
  if (!task_.key.empty()) return readTrials();
  const std::vector<TaskRow>& rows = workspace_.snapshot().overview.tasks;
  if (rows.empty()) return;
  const auto rank = [this](const TaskRow& row) { return std::tuple(row.key == lastKey_, !row.simple, row.share); };
  selectTasks({std::ranges::max_element(rows, {}, rank)->key});
}

void Focus::readTrials() {
  readAgain_ = reader_.running();
  if (readAgain_ || task_.key.empty()) return;
  reader_.start([session = workspace_.session(), task = task_, rows = trials_, scale = trialsScale_](
                    const std::stop_token&) { return readNewTrials(session->store(), task, rows, scale); },
                [this](const Reading& reading) {
                  const TrialId before = trial();
                  const bool changed =
                      reading.rows != trials_ || identity(reading.standing) != identity(task_.standing);
                  task_.standing = reading.standing;
                  trials_ = reading.rows;
                  trialsScale_ = reading.standing.default_ms;
                  if (changed) Q_EMIT trialsChanged();
                  if (trial() != before) Q_EMIT trialChanged();
                  if (readAgain_) readTrials();
                },
                workspace_.reporter("Cannot read the trials"));
}

QString rolesText(const Standing& standing, TrialId trial) {
  QStringList roles;
  if (trial == standing.best) roles << "best";
  if (trial == standing.pinned) roles << "pinned";
  if (trial == standing.baseline) roles << "baseline";
  if (trial == standing.default_trial) roles << "default";
  return trial.valid() && !roles.isEmpty() ? roles.join(", ") : QString();
}

QString failureText(const TrialRow& trial) {
  if (trial.status == TrialStatus::Ok) return {};
  return wordsOf(to_string(trial.status)) + (trial.reason.empty() ? QString() : ": " + qt(trial.reason));
}

}  // namespace tilesmith::ui
