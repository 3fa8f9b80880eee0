#include "measure/crew.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/cancel.h"

namespace tilesmith {
namespace {

using Activity = WorkerStatus::Activity;
using Cause = WorkerFault::Cause;

constexpr int kMaxStrikes = 3;
constexpr std::chrono::milliseconds kPauseAfterStrike(30);

bool share_cores(const message::Greeting& a, const message::Greeting& b) {
  return a.machine == b.machine && std::ranges::find_first_of(a.cores, b.cores) != a.cores.end();
}

NoWorkers all_lost(const std::vector<WorkerStatus>& workers) {
  std::set<std::string> reasons;
  for (const WorkerStatus& worker : workers) reasons.insert(worker.detail);
  return NoWorkers(fmt::format("no worker is left: {}", fmt::join(reasons, "; ")));
}

}  // namespace

struct Crew::Entry {
  Job job;
  std::promise<void> done;
  int faults = 0;
};

struct Crew::Lane {
  explicit Lane(const Member& member) : command(member.options.command), worker(member.options) {
    status.name = member.name;
    status.activity = Activity::Starting;
  }

  const std::string command;

  // Its thread's own.
  Worker worker;
  Holdings holdings;
  int strikes = 0;

  // Written by its thread, under the mutex.
  WorkerStatus status;
  std::optional<message::Greeting> greeting;

  bool lost() const { return status.activity == Activity::Lost; }
  void note_restart(const std::string& reason) {
    ++status.faults;
    status.last_fault = reason;
  }
};

Crew::Crew(const std::vector<Member>& members, Activity work, int jobs_per_worker)
    : work_(work), jobs_per_worker_(jobs_per_worker) {
  for (const Member& member : members) lanes_.push_back(std::make_unique<Lane>(member));
  for (const auto& lane : lanes_) {
    threads_.emplace_back([this, &lane = *lane](const std::stop_token& stop) { serve(lane, stop); });
  }
}

Crew::~Crew() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

message::Greeting Crew::await_first(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const Lane* found = nullptr;
  changed_.wait(lock, stop, [&] {
    const auto first = std::ranges::find_if(lanes_, [](const auto& lane) { return !lane->lost(); });
    for (auto lane = first; lane != lanes_.end() && found == nullptr; ++lane) {
      if ((*lane)->command == (*first)->command && (*lane)->greeting) found = lane->get();
    }
    return first == lanes_.end() || found != nullptr;
  });
  if (found != nullptr) return *found->greeting;
  lock.unlock();
  throw_if_stopped(stop);
  throw all_lost(statuses());
}

void Crew::open(Admission admission) {
  const std::lock_guard lock(mutex_);
  admission_ = std::move(admission);
  changed_.notify_all();
}

std::future<void> Crew::submit(Job job) {
  auto entry = std::make_unique<Entry>(Entry{std::move(job)});
  std::future<void> done = entry->done.get_future();
  const std::lock_guard lock(mutex_);
  if (entry->job.stop.stop_requested()) {
    entry->done.set_exception(std::make_exception_ptr(Cancelled()));
  } else {
    queue_.push_back(std::move(entry));
    fail_if_all_lost();
    changed_.notify_all();
  }
  return done;
}

void Crew::drop_stopped() {
  const std::lock_guard lock(mutex_);
  std::erase_if(queue_, [](const std::unique_ptr<Entry>& entry) {
    if (!entry->job.stop.stop_requested()) return false;
    entry->done.set_exception(std::make_exception_ptr(Cancelled()));
    return true;
  });
}

void Crew::await_idle() {
  std::unique_lock lock(mutex_);
  changed_.wait(
      lock, [&] { return std::ranges::none_of(lanes_, [&](auto& lane) { return lane->status.activity == work_; }); });
}

int Crew::size() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(std::ranges::count_if(lanes_, [](const auto& lane) { return !lane->lost(); }));
}

bool Crew::shares_cores_with(const message::Greeting& other) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(
      lanes_, [&](const auto& lane) { return !lane->lost() && lane->greeting && share_cores(*lane->greeting, other); });
}

std::vector<WorkerStatus> Crew::statuses() const {
  const std::lock_guard lock(mutex_);
  std::vector<WorkerStatus> statuses;
  for (const auto& lane : lanes_) statuses.push_back(lane->status);
  return statuses;
}

void Crew::serve(Lane& lane, const std::stop_token& stop) {
  while (!lane.lost() && !stop.stop_requested()) {
    if (!lane.worker.connected()) {
      connect(lane, stop);
    } else if (std::unique_ptr<Entry> entry = take(lane, stop)) {
      perform(lane, std::move(entry));
    }
  }
  lane.worker.disconnect();
}

void Crew::connect(Lane& lane, const std::stop_token& stop) {
  std::this_thread::sleep_for(kPauseAfterStrike * lane.strikes);
  std::unique_lock lock(mutex_, std::defer_lock);
  try {
    const message::Greeting greeting = lane.worker.greet(stop);
    lock.lock();
    lane.greeting = greeting;
    changed_.notify_all();
    if (!changed_.wait(lock, stop, [&] { return admission_ != nullptr; })) return;
    lane.status.activity = Activity::Idle;
    lane.status.detail.clear();
    if (const std::optional<Refusal> refusal = admission_(greeting)) {
      strike(lane, fmt::format("{} {}", lane.status.name, refusal->reason), true);
    }
  } catch (const Cancelled&) {
    return;
  } catch (const std::exception& error) {
    lane.worker.disconnect();
    const auto* fault = dynamic_cast<const WorkerFault*>(&error);
    lock.lock();
    strike(lane, error.what(), fault != nullptr && fault->cause() == Cause::Silent);
  }
}

std::unique_ptr<Crew::Entry> Crew::take(Lane& lane, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait(lock, stop, [&] { return !queue_.empty() && may_work(lane); })) return nullptr;
  std::unique_ptr<Entry> entry = std::move(queue_.front());
  queue_.pop_front();
  lane.status.activity = work_;
  lane.status.detail = entry->job.label;
  return entry;
}

void Crew::perform(Lane& lane, std::unique_ptr<Entry> entry) {
  const Job& job = entry->job;
  std::exception_ptr failure;
  std::optional<WorkerFault> fault;
  bool begun = false;
  try {
    if (lane.holdings.life == lane.worker.restarts() && lane.holdings.jobs >= jobs_per_worker_)
      lane.worker.retire(job.stop);
    // A connection that broke while it was idle must not count against a job that has one fault already.
    if (entry->faults > 0) lane.worker.greet(job.stop);
    if (lane.holdings.life != lane.worker.restarts()) lane.holdings = {.life = lane.worker.restarts()};
    begun = true;
    ++lane.holdings.jobs;
    job.work(lane.worker, lane.holdings);
  } catch (const WorkerFault& caught) {
    failure = std::current_exception();
    fault = caught;
  } catch (...) {
    failure = std::current_exception();
  }

  const bool lane_failed = fault && (!begun || fault->ends_connection());
  bool again = false;
  if (lane_failed) {
    lane.worker.disconnect();
    again = job.essential || !begun || ++entry->faults < 2;
  } else if (fault && fault->cause() == Cause::Crashed) {
    again = job.essential && ++entry->faults < 2;
  }

  const std::lock_guard lock(mutex_);
  lane.status.activity = lane.worker.connected() ? Activity::Idle : Activity::Starting;
  lane.status.detail.clear();
  lane.status.restarts = lane.worker.restarts();
  if (!again) ++lane.status.jobs;
  if (!failure) {
    entry->done.set_value();
  } else if (!again || job.stop.stop_requested()) {
    entry->done.set_exception(again ? std::make_exception_ptr(Cancelled()) : failure);
  } else {
    queue_.push_front(std::move(entry));
  }
  if (!lane_failed) lane.strikes = 0;
  if (lane_failed) strike(lane, fault->what());
  if (!lane_failed && fault && fault->cause() != Cause::Refused) lane.note_restart(fault->what());
  changed_.notify_all();
}

void Crew::strike(Lane& lane, const std::string& reason, bool last) {
  lane.status.activity = last || ++lane.strikes >= kMaxStrikes ? Activity::Lost : Activity::Starting;
  lane.status.detail = reason;
  if (!lane.lost()) lane.note_restart(reason);
  fail_if_all_lost();
  changed_.notify_all();
}

bool Crew::may_work(const Lane& lane) const {
  return work_ != Activity::Timing || std::ranges::none_of(lanes_, [&](const auto& other) {
           return other->status.activity == work_ && share_cores(*other->greeting, *lane.greeting);
         });
}

void Crew::fail_if_all_lost() {
  if (!std::ranges::all_of(lanes_, &Lane::lost)) return;
  std::vector<WorkerStatus> workers;
  for (const auto& lane : lanes_) workers.push_back(lane->status);
  for (const auto& entry : queue_) entry->done.set_exception(std::make_exception_ptr(all_lost(workers)));
  queue_.clear();
}

}  // namespace tilesmith
