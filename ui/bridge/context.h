// Everything that the pages and the window share, and the commands that several of them offer.
#pragma once

#include <QObject>

#include "bridge/activity.h"
#include "bridge/focus.h"
#include "bridge/preferences.h"
#include "bridge/workspace.h"

namespace tilesmith::ui {

class Context : public QObject {
  Q_OBJECT

 public:
  static constexpr double benchmarkSeconds = 2;

  Context();

  const Preferences& preferences() const { return preferences_; }
  bool setPreferences(const Preferences& preferences);  // false if they were refused

  bool isIdle() const { return tuning.state() == Tuning::State::Idle && !activity.running(); }
  // Whether an activity may start. None runs beside the tuner, whose timings it would disturb.
  bool isMachineFree() const;
  bool canTune() const;
  bool canBenchmark() const;
  // The chosen ones, if they can open the current model.
  PeerOptions peers() const;
  PeerOptions timedPeers() const;  // none if another machine does the timing

  // With several tasks selected, or with `onlySelected`, tunes just those. While a model opens, tunes once it has.
  void tune(bool onlySelected = false);
  void benchmark();
  void stop();
  // Reports an activity's failure under this title, or that it was stopped.
  Job::Failed reporter(const QString& title);

  Workspace workspace;
  Focus focus{workspace};
  Tuning tuning{workspace};
  Activity activity;

 Q_SIGNALS:
  void stateChanged();  // of what can be done
  void preferencesChanged();
  void pageRequested(const QString& title);
  void sizesRequested();
  void reopeningRequested(const tilesmith::ui::OpenRequest& request);  // in the place of the current model
  void peersRequested();
  void nodeRequested(int position);  // in Graph::nodes

 private:
  Preferences preferences_;
  bool tuneWhenOpen_ = false;
};

}  // namespace tilesmith::ui
