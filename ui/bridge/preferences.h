// What the workbench remembers between runs, apart from its layout.
#pragma once

#include <QStringList>

#include "peers/peer.h"
#include "session/session.h"

namespace tilesmith::ui {

struct Preferences {
  Settings machine;
  TuneOptions tuning{.seconds = 120};
  bool fuse = true;
  bool bfloat16 = false;
  std::optional<int64_t> weightBudgetMib;
  PeerOptions peers;
};

// The store's path, and the limits that suit only one model (its trials and its goal), are not remembered.
Preferences loadPreferences();
void savePreferences(Preferences preferences);

QStringList recentModels();  // the latest first
void addRecentModel(const QString& source);

}  // namespace tilesmith::ui
