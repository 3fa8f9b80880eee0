#include "bridge/context.h"

#include <utility>

#include "inspect/narrow_types.h"
#include "measure/disturbance.h"
#include "session/deployment.h"
#include "theme/units.h"

namespace tilesmith::ui {

Context::Context() {
  connect(&tuning, &Tuning::stateChanged, this, &Context::stateChanged);
  connect(&activity, &Activity::stateChanged, this, &Context::stateChanged);
  connect(&workspace, &Workspace::contentChanged, this, &Context::stateChanged);
  connect(&workspace, &Workspace::openingChanged, this, &Context::stateChanged);
  connect(&workspace, &Workspace::failed, this, [this] { tuneWhenOpen_ = false; });
  connect(&workspace, &Workspace::opened, this, [this] {
    if (std::exchange(tuneWhenOpen_, false) && canTune()) tune();
  });
  // A run that went its full length ends with the real model's time.
  connect(&tuning, &Tuning::finished, this, [this](TuneEnd end) {
    if (end != TuneEnd::Stopped && end != TuneEnd::Failed && canBenchmark()) benchmark();
  });
}

bool Context::setPreferences(const Preferences& preferences) {
  const bool accepted = workspace.setSettings(preferences.machine);
  if (accepted || !workspace.session()) {  // with no session yet, they are kept so that they can be mended

    preferences_ = preferences;
    const std::optional<int64_t>& mib = preferences.weightBudgetMib;
    workspace.setOpening(preferences.fuse, preferences.bfloat16 ? DType::BFloat16 : DType::Float32,
                         mib ? std::optional(*mib << 20) : std::nullopt);
    savePreferences(preferences);
  }
  Q_EMIT preferencesChanged();
  return accepted;
}

bool Context::isMachineFree() const {
  const Tuning::State state = tuning.state();
  return !activity.running() && !workspace.isOpening() &&
         (state == Tuning::State::Idle || state == Tuning::State::Paused);
}

bool Context::canTune() const {
  if (!isIdle()) return false;
  if (workspace.isOpening()) return true;
  return workspace.model() ? !workspace.model()->program.tasks.empty() : workspace.isOpen();
}

bool Context::canBenchmark() const { return isMachineFree() && workspace.model() && workspace.model()->is_complete(); }

PeerOptions Context::peers() const {
  return workspace.model() && workspace.model()->imported ? preferences_.peers : PeerOptions();
}

PeerOptions Context::timedPeers() const {
  return workspace.session()->runner_commands().empty() ? peers() : PeerOptions();
}

void Context::tune(bool onlySelected) {
  if (!canTune()) return;
  tuneWhenOpen_ = workspace.isOpening();
  if (tuneWhenOpen_) return;
  TuneOptions options = preferences_.tuning;
  if (onlySelected || focus.tasks().size() > 1) options.only = focus.tasks();
  const QString what = options.only.empty() ? workspace.title() : plural(std::ssize(options.only), "task");
  Q_EMIT workspace.logged("Tuning " + what + (options.seconds ? " for " + clockText(*options.seconds) : "") + '.');
  tuning.start(options);
  Q_EMIT pageRequested("Tuning");
}

void Context::benchmark() {
  if (!canBenchmark()) return;
  const PeerOptions rivals = timedPeers();
  activity.start(
      "Timing the whole model",
      [session = workspace.session(), model = workspace.model(), rivals](const std::stop_token& stop,
                                                                         const ProgressFunction&) {
        return Benchmark{bench_model(*session, *model, benchmarkSeconds, false, stop, rivals)};
      },
      [this, quantised = has_int8_tasks(workspace.model()->program)](Benchmark result) {
        const BenchmarkResult& whole = result.profile.whole;
        const QString gain =
            whole.speedup ? " Over default schedules: " + quantityText(interval_text(whole.speedup)) + '.' : "";
        Q_EMIT workspace.logged(workspace.title() + atText(whole.record.sizes) + " takes " + fullText(whole.time) +
                                '.' + gain);
        for (const PeerResult& peer : whole.peers) {
          const QString outputs = peer.record.matches ? ". The outputs match."
                                  : quantised         ? ". The outputs differ. " + qt(kTiesSpread)
                                                      : ". The outputs differ; Check finds where.";
          Q_EMIT workspace.logged("Over " + qt(peer.title) + ": " + fullText(peer.speedup) + outputs,
                                  peer.record.matches || quantised ? toneOf(peer.speedup) : Tone::Bad);
        }
        if (whole.record.busy) Q_EMIT workspace.logged(qt(kBusyNotice), Tone::Warning);
        workspace.setBenchmark(std::move(result));
      },
      reporter("Cannot time the model"));
}

void Context::stop() {
  tuneWhenOpen_ = false;
  activity.running() ? activity.stop() : tuning.stop();
}

Job::Failed Context::reporter(const QString& title) {
  return [this, title](const QString& cause) {
    cause.isEmpty() ? Q_EMIT workspace.logged("Stopped.") : Q_EMIT workspace.failed(title, cause);
  };
}

}  // namespace tilesmith::ui
