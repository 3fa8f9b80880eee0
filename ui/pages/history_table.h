// The current model's benchmarks, the latest first.
#pragma once

#include <QWidget>

#include "bridge/context.h"

namespace tilesmith::ui {

QWidget* makeHistoryTable(Context& context);

}  // namespace tilesmith::ui
