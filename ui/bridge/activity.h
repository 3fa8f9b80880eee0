// The long work that a user starts and can stop: tuning, and one other thing at a time, such as an export.
#pragma once

#include <QObject>
#include <QTimer>
#include <memory>
#include <mutex>
#include <optional>

#include "bridge/workspace.h"
#include "inspect/outlook.h"

namespace tilesmith::ui {

class Tuning : public QObject {
  Q_OBJECT

 public:
  enum class State { Idle, Running, Paused, Stopping };

  explicit Tuning(Workspace& workspace);
  ~Tuning() override;

  void start(const TuneOptions& options);
  void setPaused(bool paused);
  void stop();

  State state() const { return state_; }
  // Of the present run, or else the last one on what is open. It has no tasks until the workers have started.
  const TuneProgress& progress() const { return progress_; }
  // Whether more is worth it, from the end of a run until the next begins.
  const std::optional<Outlook>& outlook() const { return outlook_; }

 Q_SIGNALS:
  void stateChanged();
  void progressed();
  void finished(tilesmith::TuneEnd end);

 private:
  void setState(State state);
  void takeProgress();
  void finish(TuneEnd end);

  Workspace& workspace_;
  State state_ = State::Idle;
  TuneProgress progress_;
  std::optional<Outlook> outlook_;
  std::shared_ptr<TuneControl> control_;
  std::mutex mutex_;
  TuneProgress latest_;  // the tuner writes it often, under the mutex, and the window takes it at its own pace
  QTimer timer_;
  Job job_;
};

QString endText(TuneEnd end);  // "the time is up"

class Activity : public QObject {
  Q_OBJECT

 public:
  // `work(stop_token, progress)` is as Job's. After stop(), `failed` is called with no message.
  template <typename Work, typename Done>
  void start(const QString& title, Work work, Done done, const Job::Failed& failed) {
    job_.start([work, progress = progressFunction()](const std::stop_token& stop) { return work(stop, progress); },
               [this, done](auto value) {
                 Q_EMIT stateChanged();
                 done(std::move(value));
               },
               [this, failed](const QString& cause) {
                 Q_EMIT stateChanged();
                 failed(stopped_ ? QString() : cause);
               });
    begin(title);
  }
  void stop();

  bool running() const { return job_.running(); }
  const QString& text() const { return text_; }  // "Exporting: compiling"
  double fraction() const { return fraction_; }  // of that part

 Q_SIGNALS:
  void stateChanged();
  void progressed();

 private:
  void begin(const QString& title);
  ProgressFunction progressFunction();

  QString title_, text_;
  double fraction_ = 0;
  bool stopped_ = false;
  Job job_;
};

}  // namespace tilesmith::ui
