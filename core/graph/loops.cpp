// The part of ControlBuilder that makes loops. A carried tensor's cell has two halves: a trip reads one and stores in
// the other, so nothing is copied between trips, and no new value overwrites an old one that is still to be read.
#include <fmt/format.h>

#include <algorithm>

#include "graph/control_region.h"
#include "graph/folding.h"

namespace tilesmith {
namespace {

// Exporters write a limit like this, or far above it, for none.
constexpr int64_t kNoLimit = std::numeric_limits<int32_t>::max();
constexpr int64_t kUsualTrips = 16;

[[noreturn]] void refuse_form(const std::string& what) { throw UserError(what, UserError::Kind::Unsupported); }

bool is_true(const FlowBuilder& builder, const std::optional<Array>& flag) {
  return !flag || (is_at_hand(builder.definition(*flag)) && builder.known(*flag).value().real_at(0) != 0);
}

}  // namespace

class ControlBuilder::Loop {
 public:
  Loop(ControlBuilder& owner, const LoopForm& form) : owner_(owner), builder_(owner.builder_), form_(form) {
    const int64_t most = form.most_trips ? std::max<int64_t>(form.most_trips->high(), 0) : kLargestSizeVariable;
    const std::optional<int64_t> named = owner.named_bound();
    const int64_t bound = most < kNoLimit || form.collects_backwards.empty() ? most : owner.control_.bounds.general;
    limit_ = std::max<int64_t>(std::min({most, named.value_or(bound), kLargestSizeVariable}), 1);
    is_bounded_ = limit_ < most || !form.most_trips;
    most_ = form.most_trips ? min(max(*form.most_trips, 0), limit_ + 1) : limit_ + 1;
    counter_ = owner.add_variable(
        0, limit_,
        {.usual = max(min(most_ - 1, 1), 0), .is_bounded = is_bounded_, .kind = InnerVariable::Kind::Counter});
    trip_ = owner.variable(counter_);
  }

  std::vector<Array> run(const Body& body) {
    start();
    const Size has_trips_left = less(trip_, most_);
    Region region(owner_, has_trips_left, has_trips_left);
    if (is_bounded_) owner_.add_need({less(trip_, limit_), owner_.bound_text(limit_), true});
    const Trip trip = body(trip_, carried());
    finish(trip);
    if (flag_) region.entry().condition *= owner_.variable(*flag_);
    region.entry().may_not_end = limit_ >= kNoLimit;
    region.close();
    const Size trips = count_trips();
    region.entry().trips = trips;
    std::vector<Array> results = carried();
    for (size_t c = 0; c < collected_.size(); ++c) {
      Dims shape = trip.collected[c].shape;
      shape.insert(shape.begin(), trips);
      results.push_back(owner_.held({collected_[c]}, std::move(shape)));
    }
    return results;
  }

 private:
  struct Carried {
    int cell = 0;
    int64_t half = 0;
    Dims shape;
    std::map<int, int> variables;  // by dimension, for the sizes that change
  };

  void start() {
    ending::Set first{{{counter_, 0}}};
    for (int c = 0; c < std::ssize(form_.carried); ++c) {
      const Array& initial = form_.carried[c];
      Carried& own = carried_.emplace_back(Carried{.shape = initial.shape});
      for (int d = 0; d < initial.rank(); ++d) {
        if (!form_.changing.contains({c, d})) continue;
        const int64_t high = std::max(owner_.high_end({}), initial.shape[d].high());
        own.variables[d] = owner_.add_variable(0, high, {.is_bounded = true});
        own.shape[d] = owner_.variable(own.variables[d]);
        first.values.emplace_back(own.variables[d], initial.shape[d]);
      }
      own.half = element_count(bound_shape(own.shape));
      own.cell = owner_.add_cell(initial.dtype, 2 * own.half);
      owner_.store(initial, {own.cell});
    }
    if (!is_true(builder_, form_.starts)) {
      flag_ = owner_.add_variable(0, 1, {.usual = 1});
      owner_.read_flag(*flag_, *form_.starts);
    }
    start_ = owner_.end_block(std::move(first));
  }

  std::vector<Array> carried() {
    std::vector<Array> values;
    for (const Carried& own : carried_) {
      values.push_back(owner_.held({own.cell, remainder(trip_, 2) * own.half}, own.shape));
    }
    return values;
  }

  void check_carried(const std::vector<Array>& next) const {
    SizesChange found;
    for (int c = 0; c < std::ssize(carried_); ++c) {
      const Array& initial = form_.carried[c];
      if (next.at(c).dtype != initial.dtype || next[c].rank() != initial.rank()) {
        refuse_form(fmt::format("a carried value that is {}[{}] at first, and {}[{}] after a trip",
                                to_string(initial.dtype), dims_text(initial.shape), to_string(next[c].dtype),
                                dims_text(next[c].shape)));
      }
      for (int d = 0; d < initial.rank(); ++d) {
        if (form_.changing.contains({c, d}) || builder_.holds(equal(next[c].shape[d], initial.shape[d]))) continue;
        found.sizes.emplace(c, d);
      }
    }
    if (!found.sizes.empty()) throw SizesChange{std::move(found.sizes)};
  }

  void collect(const Array& element, bool backwards) {
    const auto changes = [&](const Size& size) {
      const auto is_own = [&](const SizeVariable& variable) { return variable.number >= counter_; };
      return std::ranges::any_of(size.variables(), is_own);
    };
    if (std::ranges::any_of(element.shape, changes)) {
      refuse_form(fmt::format("a scan output whose shape, {}, may differ from trip to trip", dims_text(element.shape)));
    }
    if (backwards && is_bounded_) owner_.add_need({at_most(most_, limit_), owner_.bound_text(limit_), true});
    Shape all = bound_shape(element.shape);
    all.push_back(limit_);
    collected_.push_back(owner_.add_cell(element.dtype, element_count(all)));
    owner_.store(element, {collected_.back(), (backwards ? most_ - 1 - trip_ : trip_) * element.size()});
  }

  void finish(const Trip& trip) {
    check_carried(trip.carried);
    ending::Set next{{{counter_, trip_ + 1}}};
    for (size_t c = 0; c < carried_.size(); ++c) {
      const Carried& own = carried_[c];
      for (const auto& [d, number] : own.variables) {
        const int64_t high = own.shape[d].high();
        const Size fits = at_most(trip.carried[c].shape[d], high);
        if (!builder_.holds(fits)) owner_.add_need({fits, owner_.bound_text(high), true});
        next.values.emplace_back(number, trip.carried[c].shape[d]);
      }
      owner_.store(trip.carried[c], {own.cell, remainder(trip_ + 1, 2) * own.half});
    }
    for (size_t c = 0; c < trip.collected.size(); ++c) collect(trip.collected[c], form_.collects_backwards.at(c));
    if (is_true(builder_, trip.goes_on)) {
      owner_.end_block(std::move(next));
      return;
    }
    if (!flag_) {
      flag_ = owner_.add_variable(0, 1, {.usual = 1});
      std::get<ending::Set>(owner_.control_.blocks[start_].ending).values.emplace_back(*flag_, 1);
    }
    owner_.read_flag(*flag_, *trip.goes_on);
    owner_.end_block(std::move(next));
  }

  // After the loop.
  Size count_trips() {
    if (!flag_ && !is_bounded_ && limit_ < kNoLimit) return most_;
    InnerVariable form{.most = most_, .is_bounded = is_bounded_};
    if (limit_ >= kNoLimit) form.usual = min(most_, kUsualTrips);
    const int count = owner_.add_variable(0, limit_, form);
    owner_.end_block(ending::Set{{{count, trip_}}});
    return owner_.variable(count);
  }

  ControlBuilder& owner_;
  FlowBuilder& builder_;
  const LoopForm& form_;
  int64_t limit_ = 0;        // of the trips, for which there is memory
  bool is_bounded_ = false;  // the model allows more
  Size most_;                // the trips that it allows, or one more than the limit
  int counter_ = 0;
  Size trip_;
  std::optional<int> flag_;  // whether it goes on
  size_t start_ = 0;         // the block that gives the variables their first values
  std::vector<Carried> carried_;
  std::vector<int> collected_;
};

std::vector<Array> ControlBuilder::repeat(const LoopForm& form, const Body& body) {
  return Loop(*this, form).run(body);
}

}  // namespace tilesmith
