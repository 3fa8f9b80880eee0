// What a machine offers a model's threads, in words.
#pragma once

#include <QString>

#include "target/cpu_counts.h"
#include "theme/units.h"

namespace tilesmith::ui {

// "8 hardware threads on 4 cores, limited to 2.5 CPUs' time"
inline QString cpusText(const CpuCounts& counts) {
  QString text = plural(counts.cores, "core");
  if (counts.cpus > counts.cores) text.prepend(plural(counts.cpus, "hardware thread") + " on ");
  if (counts.is_limited()) text += ", limited to " + QString::number(counts.limit) + " CPUs' time";
  return text;
}

}  // namespace tilesmith::ui
