// Workers of one kind, each with a thread of ours, that take jobs from one queue. Invariants:
//  1. A job that loses its connection goes back to the front of the queue, for whichever worker is free.
//  2. A worker that loses its connection three times with no job done in between is given up. When all are, every
//     job fails with NoWorkers.
//  3. Runners that share a core never work at the same time.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "measure/measurer.h"
#include "runner/worker.h"

namespace tilesmith {

class NoWorkers : public UserError {
 public:
  using UserError::UserError;
};

// What a runner has been sent in its present life.
struct Holdings {
  int64_t life = 0;  // Worker::restarts()
  int jobs = 0;
  std::set<std::string> tasks;
  int64_t task_bytes = 0;
  std::set<std::string> libraries;
};

struct Job {
  std::string label;
  std::function<void(Worker&, Holdings&)> work;
  // Others depend on it, so it gets a second chance after a crash, and a lost connection is never held against it.
  bool essential = false;
  std::stop_token stop;
};

class Crew {
 public:
  struct Member {
    std::string name;
    WorkerOptions options;
  };
  // Gives the reason why a worker may not take part, if there is one.
  using Admission = std::function<std::optional<Refusal>(const message::Greeting&)>;

  // Starts to connect at once. Jobs wait for open().
  Crew(const std::vector<Member>& members, WorkerStatus::Activity work, int jobs_per_worker);
  ~Crew();

  // The greeting of the first member that connects; of several with one command, the quickest. Throws NoWorkers.
  message::Greeting await_first(const std::stop_token& stop);
  void open(Admission admission);

  // The future holds what the job threw last, if it failed.
  std::future<void> submit(Job job);
  // Fails the queued jobs whose stop is requested with Cancelled.
  void drop_stopped();
  void await_idle();

  int size() const;  // without the lost
  bool shares_cores_with(const message::Greeting& other) const;
  std::vector<WorkerStatus> statuses() const;

 private:
  struct Lane;
  struct Entry;

  void serve(Lane& lane, const std::stop_token& stop);
  void connect(Lane& lane, const std::stop_token& stop);
  std::unique_ptr<Entry> take(Lane& lane, const std::stop_token& stop);
  void perform(Lane& lane, std::unique_ptr<Entry> entry);
  void strike(Lane& lane, const std::string& reason, bool last = false);
  bool may_work(const Lane& lane) const;
  void fail_if_all_lost();

  const WorkerStatus::Activity work_;
  const int jobs_per_worker_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::unique_ptr<Entry>> queue_;
  Admission admission_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<std::jthread> threads_;
};

}  // namespace tilesmith
