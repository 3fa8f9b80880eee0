#include "bridge/job.h"

#include <exception>
#include <utility>

namespace tilesmith::ui {

Job::Job() { pool_.setMaxThreadCount(1); }

Job::~Job() {
  cancel();
  pool_.waitForDone();
}

void Job::post(std::function<void()> action) {
  QMetaObject::invokeMethod(this, std::move(action), Qt::QueuedConnection);
}

void Job::requestStop() { stop_.request_stop(); }

void Job::cancel() {
  requestStop();
  pool_.clear();
  stop_ = {};
  ++generation_;
  pending_ = 0;
}

void Job::launch(std::function<Delivery(const std::stop_token&)> work, Failed failed) {
  ++pending_;
  pool_.start(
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
}

}  // namespace tilesmith::ui
