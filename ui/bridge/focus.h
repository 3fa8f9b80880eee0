// The one selection that all pages share: some tasks, the trials of the first, and one or two of those.
#pragma once

#include <QObject>
#include <memory>
#include <string>
#include <vector>

#include "bridge/workspace.h"
#include "inspect/fact.h"

namespace tilesmith::ui {

using TrialRows = std::shared_ptr<const std::vector<TrialRow>>;

struct FocusedTask {
  std::string key;  // empty if there is none
  QString name;
  double flops = 0;
  Platform platform;
  Standing standing;
};

class Focus : public QObject {
  Q_OBJECT

 public:
  explicit Focus(Workspace& workspace);

  void selectTasks(std::vector<std::string> keys);
  void selectTrials(TrialId trial, TrialId other = {});
  // Any trial of the store, though its task or platform is not among those listed.
  void selectRecord(const StoredTask& task, const Platform& platform, TrialId trial);
  void selectNode(std::vector<Fact> attributes);

  const std::vector<std::string>& tasks() const { return tasks_; }
  const FocusedTask& task() const { return task_; }
  const TrialRows& trials() const { return trials_; }  // in the order of their ids
  int edition() const { return edition_; }             // while it stays the same, trials() only grows
  const TrialRow* find(TrialId id) const;

  // The one that the user picked, or else the one that export would use.
  TrialId trial() const { return picked_.valid() ? picked_ : task_.standing.chosen(); }
  TrialId otherTrial() const { return other_; }            // when two are selected
  const std::vector<Fact>& node() const { return node_; }  // empty unless a node was selected last

  // These act on trial(), if it is a good one. Each undoes itself.
  bool canPin() const;
  void togglePin();
  void toggleBaseline();

 Q_SIGNALS:
  void tasksChanged();
  void trialsChanged();
  void trialChanged();
  void nodeChanged();

 private:
  void setTask(FocusedTask task, TrialId trial);
  void followSnapshot();
  void readTrials();

  Workspace& workspace_;
  std::vector<std::string> tasks_;
  std::string lastKey_;  // to come back to after the settings change
  FocusedTask task_;
  TrialRows trials_;
  double trialsScale_ = 0;  // the default's time when they were read
  int edition_ = 0;
  TrialId picked_, other_;
  std::vector<Fact> node_;
  bool readAgain_ = false;
  Job reader_;
};

// "best, pinned", "default" or nothing.
QString rolesText(const Standing& standing, TrialId trial);
// "wrong answer: ..." for a failed trial.
QString failureText(const TrialRow& trial);

}  // namespace tilesmith::ui
