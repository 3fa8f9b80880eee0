// The edits of schedules, with their histories. They last as long as the window, whatever is selected meanwhile.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "records/records.h"
#include "schedule/steps.h"

namespace tilesmith::ui {

class Drafts {
 public:
  // Takes up the earlier edits of that schedule, if it has had any. With `keep`, the present history carries over to
  // it.
  void open(const std::string& task, TrialId trial, const Steps& steps, bool keep) {
    std::vector<Draft>& drafts = byTask_[task];
    if (!keep) {
      if (current_.history.size() > 1) byTask_[task_].push_back(std::move(current_));
      const auto found = std::ranges::find(drafts, steps, &Draft::saved);
      current_ = found != drafts.end() ? *found : Draft{{steps}};
      if (found != drafts.end()) drafts.erase(found);
    }
    task_ = task;
    current_.trial = trial;
    current_.saved = steps;
  }

  // The trial of another task that was being edited when that task was left, if one was.
  TrialId leftOpen(const std::string& task) const {
    const auto found = byTask_.find(task);
    if (task == task_ || found == byTask_.end() || found->second.empty()) return {};
    const Draft& last = found->second.back();
    return last.history[last.position] != last.saved ? last.trial : TrialId();
  }

  const Steps& steps() const { return current_.history[current_.position]; }
  bool canUndo() const { return current_.position > 0; }
  bool canRedo() const { return current_.position + 1 < current_.history.size(); }
  void undo() { --current_.position; }
  void redo() { ++current_.position; }
  void add(const Steps& edited) {
    current_.history.resize(++current_.position);
    current_.history.push_back(edited);
  }

 private:
  struct Draft {
    std::vector<Steps> history{Steps()};
    size_t position = 0;
    TrialId trial;
    Steps saved;  // that trial's
  };

  std::string task_;
  Draft current_;
  std::map<std::string, std::vector<Draft>> byTask_;  // the others, in the order in which they were left
};

}  // namespace tilesmith::ui
