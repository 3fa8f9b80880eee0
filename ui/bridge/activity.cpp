#include "bridge/activity.h"

#include <utility>

#include "theme/units.h"

namespace tilesmith::ui {

Tuning::Tuning(Workspace& workspace) : workspace_(workspace) {
  timer_.setInterval(500);
  connect(&timer_, &QTimer::timeout, this, &Tuning::takeProgress);
  connect(&workspace, &Workspace::contentChanged, this, [this] {
    if (state_ == State::Idle) progress_ = {};
    outlook_.reset();
  });
}

Tuning::~Tuning() {
  if (control_) control_->stop();
}

void Tuning::start(const TuneOptions& options) {
  control_ = std::make_shared<TuneControl>();
  progress_ = latest_ = {};
  outlook_.reset();
  const TuneListener listener{.on_progress =
                                  [this](const TuneProgress& progress) {
                                    const std::scoped_lock lock(mutex_);
                                    latest_ = progress;
                                  },
                              .on_message =
                                  [this](const std::string& line) {
                                    job_.post([this, line] { Q_EMIT workspace_.logged(quantityText(line)); });
                                  }};
  job_.start(
      [session = workspace_.session(), models = workspace_.models(), options, control = control_,
       listener](const std::stop_token&) {
        const auto tuned = models.empty() ? std::vector{open_stored_tasks(*session, options.only)} : models;
        std::pair<TuneProgress, Outlook> result;
        result.first = session->tune(tuned, options, *control, listener, &result.second);
        return result;
      },
      [this](std::pair<TuneProgress, Outlook> last) {
        progress_ = std::move(last.first);
        outlook_ = std::move(last.second);
        finish(progress_.end.value_or(TuneEnd::Stopped));
      },
      [this](const QString& cause) {
        const bool stopped = state_ == State::Stopping;
        if (!stopped) Q_EMIT workspace_.failed("Tuning failed", cause);
        finish(stopped ? TuneEnd::Stopped : TuneEnd::Failed);
      });
  timer_.start();
  setState(State::Running);
  workspace_.refresh();
}

void Tuning::setPaused(bool paused) {
  if (state_ != State::Running && state_ != State::Paused) return;
  paused ? control_->pause() : control_->resume();
  setState(paused ? State::Paused : State::Running);
}

void Tuning::stop() {
  if (state_ == State::Idle) return;
  control_->stop();
  setState(State::Stopping);
}

void Tuning::setState(State state) {
  if (std::exchange(state_, state) != state) Q_EMIT stateChanged();
}

void Tuning::takeProgress() {
  {
    const std::scoped_lock lock(mutex_);
    progress_ = latest_;
  }
  Q_EMIT progressed();
}

void Tuning::finish(TuneEnd end) {
  timer_.stop();
  progress_.end = end;
  Q_EMIT workspace_.logged("Tuning ended after " + plural(progress_.trials, "trial") + " in " +
                           clockText(progress_.seconds) + ": " + endText(end) + '.');
  if (outlook_) Q_EMIT workspace_.logged(qt(verdict_text(*outlook_)) + ' ' + qt(outlook_->reason));
  workspace_.refresh();
  setState(State::Idle);
  Q_EMIT finished(end);
}

QString endText(TuneEnd end) {
  switch (end) {
    case TuneEnd::Time: return "the time is up";
    case TuneEnd::Trials: return "the trials are spent";
    case TuneEnd::Stopped: return "stopped";
    case TuneEnd::Goal: return "the goal is reached";
    case TuneEnd::Converged: return "no more gains";
    case TuneEnd::Exhausted: return "every schedule was tried";
    case TuneEnd::Failed: return "failed";
  }
  return {};
}

void Activity::begin(const QString& title) {
  title_ = text_ = title;
  fraction_ = 0;
  stopped_ = false;
  Q_EMIT stateChanged();
}

void Activity::stop() {
  if (!running()) return;
  stopped_ = true;
  job_.requestStop();
}

ProgressFunction Activity::progressFunction() {
  return [this](std::string_view part, int64_t done, int64_t total) {
    job_.post([this, name = qt(part), done, total] {
      text_ = title_ + ": " + name;
      fraction_ = total > 0 ? static_cast<double>(done) / static_cast<double>(total) : 0;
      Q_EMIT progressed();
    });
  };
}

}  // namespace tilesmith::ui
