// Runs blocking work off the window's thread, and delivers its finished value back on it.
#pragma once

#include <QObject>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>

namespace tilesmith::ui {

// A place for one piece of work at a time. Starting another asks the earlier to stop and drops its result, so a
// stale answer is never shown. Destruction waits for the work: declare a Job after everything that its work uses.
class Job : public QObject {
 public:
  using Failed = std::function<void(const QString& message)>;

  ~Job() override;

  // `work(stop_token)` runs on another thread. Then `done(value)`, or `failed` if it threw, runs on this one.
  template <typename Work, typename Done>
  void start(Work work, Done done, Failed failed) {
    cancel();
    enqueue(std::move(work), std::move(done), std::move(failed));
  }
  // The same, after the earlier work, whose result is still delivered.
  template <typename Work, typename Done>
  void enqueue(Work work, Done done, Failed failed) {
    launch(
        [work = std::move(work), done = std::move(done)](const std::stop_token& stop) -> Delivery {
          auto value = std::make_shared<decltype(work(stop))>(work(stop));
          return [done, value] { done(std::move(*value)); };
        },
        std::move(failed));
  }

  // From the work's thread: runs `action` on the window's.
  void post(std::function<void()> action);

  void requestStop();  // the result is still delivered
  void cancel();       // it is not
  bool running() const { return pending_ > 0; }

 private:
  using Delivery = std::function<void()>;
  void launch(std::function<Delivery(const std::stop_token&)> work, Failed failed);
  void serve(const std::stop_token& closing);
  void customEvent(QEvent* event) override;  // one for each posted action

  std::stop_source stop_;
  quint64 generation_ = 0;
  int pending_ = 0;
  // Values cross threads under this lock and not in Qt's queues, whose locks ThreadSanitizer cannot see.
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<std::function<void()>> waiting_, posted_;
  std::jthread thread_;
};

}  // namespace tilesmith::ui
