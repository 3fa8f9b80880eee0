#include "bridge/job.h"

#include <QCoreApplication>
#include <QEvent>
#include <exception>
#include <utility>

namespace tilesmith::ui {

Job::~Job() { cancel(); }

void Job::post(std::function<void()> action) {
  const std::lock_guard lock(mutex_);
  posted_.push_back(std::move(action));
  QCoreApplication::postEvent(this, new QEvent(QEvent::User));
}

void Job::customEvent(QEvent*) {
  std::unique_lock lock(mutex_);
  const Delivery action = std::move(posted_.front());
  posted_.pop_front();
  lock.unlock();
  action();
}

void Job::requestStop() { stop_.request_stop(); }

void Job::cancel() {
  requestStop();
  stop_ = {};
  ++generation_;
  pending_ = 0;
  const std::lock_guard lock(mutex_);
  waiting_.clear();
}

void Job::launch(std::function<Delivery(const std::stop_token&)> work, Failed failed) {
  ++pending_;
  const std::lock_guard lock(mutex_);
  waiting_.emplace_back(
      [this, work = std::move(work), failed = std::move(failed), stop = stop_.get_token(), generation = generation_] {
        Delivery delivery;
        try {
          delivery = work(stop);
        } catch (const std::exception& error) {
          delivery = [failed, message = QString::fromUtf8(error.what())] { failed(message); };
        }
        post([this, generation, delivery = std::move(delivery)] {
          if (generation != generation_) return;
          --pending_;
          delivery();
        });
      });
  if (!thread_.joinable()) thread_ = std::jthread([this](const std::stop_token& closing) { serve(closing); });
  arrived_.notify_one();
}

void Job::serve(const std::stop_token& closing) {
  std::unique_lock lock(mutex_);
  while (arrived_.wait(lock, closing, [this] { return !waiting_.empty(); })) {
    std::function<void()> work = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    std::exchange(work, {})();
    lock.lock();
  }
}

}  // namespace tilesmith::ui
