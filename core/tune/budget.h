// What a run may spend, and how much of that it keeps for confirming its winners inside the model.
#pragma once

#include <optional>

#include "tune/options.h"

namespace tilesmith {

struct Spent {
  double seconds = 0;
  int64_t trials = 0;
};

// What a run of so many seconds may take after its end, to time the limits for its verdict.
double verdict_seconds(double run_seconds);

class Budget {
 public:
  // `variant_seconds` is what it takes to build the models once more, or 0 if none is worth confirming in.
  Budget(const TuneOptions& options, double variant_seconds);

  bool is_limited() const { return seconds_ || trials_; }
  // Of the limit that is nearer its end. It passes 1 when a limit is overrun, and is 0 with none.
  double fraction(const Spent& spent) const;
  std::optional<double> search_seconds_left(const Spent& spent) const;
  // Until the verdict must start. Confirming is given up a little later than that.
  std::optional<double> seconds_left(const Spent& spent) const;
  std::optional<double> confirming_deadline(const Spent& spent) const;

  bool confirms() const { return variant_seconds_ > 0; }
  // For timing the variants, once they are built.
  double confirming_seconds(const Spent& spent) const;
  // The variants that it can build in all. Two are the winners and the defaults.
  int variants(const Spent& spent) const;

 private:
  std::optional<double> seconds_;
  std::optional<int64_t> trials_;
  double variant_seconds_;
};

}  // namespace tilesmith
