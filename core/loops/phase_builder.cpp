#include "loops/phase_builder.h"

#include <algorithm>
#include <bit>
#include <set>

#include "base/error.h"

namespace tilesmith {
namespace {

// The first number of a value's key. Operations use their own.
enum KeyKind { kLiteral = -1, kIndex = -2 };

constexpr size_t kMostPartialSums = 256;

int64_t bits(Scalar value) { return value.integer ^ std::bit_cast<int32_t>(value.real); }

Interval intersect(Interval a, Interval b) { return {std::max(a.low, b.low), std::min(a.high, b.high)}; }

// The x for which coefficient * x lies in `range`.
Interval divide(Interval range, int64_t coefficient) {
  if (coefficient < 0) return divide({-range.high, -range.low}, -coefficient);
  return {ceil_div(range.low, coefficient), floor_div(range.high, coefficient)};
}

}  // namespace

PhaseBuilder::Inside::Inside(PhaseBuilder& builder, ir::Site site) : builder_(builder), outer_(builder.site_) {
  std::vector<ir::Site>& sites = builder.phase_.sites;
  site.parent = outer_;
  builder.site_ = static_cast<int>(std::ranges::find(sites, site) - sites.begin());
  if (builder.site_ == std::ssize(sites)) sites.push_back(site);
}

PhaseBuilder::PhaseBuilder(std::string name, Dims sizes) {
  phase_.name = std::move(name);
  phase_.sizes = std::move(sizes);
  for (const Size& product : phase_.sizes) {
    phase_.counter_names.push_back(fmt::format("size{}", ranges_.size()));
    ranges_.push_back({product.low(), product.high()});
  }
}

Affine PhaseBuilder::size(const Size& formula) const {
  Affine sum = formula.constant();
  for (const auto& [product, factor] : formula.products()) {
    const auto found = std::ranges::find(phase_.sizes, product);
    check(found != phase_.sizes.end(), "a phase has a counter for each size that it uses");
    sum.add(Affine::variable(static_cast<int>(found - phase_.sizes.begin())), factor);
  }
  return sum;
}

std::vector<Guard> PhaseBuilder::conditions(const Guard& guard) const {
  if (guard.varying.is_fixed()) return {guard};
  return {ir::not_negative(guard.value), ir::negative(guard.value - size(guard.varying))};
}

ir::MemoryId PhaseBuilder::memory(const ir::Memory& memory) {
  const auto found = std::ranges::find_if(phase_.memories, [&](const ir::Memory& other) {
    return other.scope == memory.scope && other.start() == memory.start();
  });
  const ir::MemoryId id(found - phase_.memories.begin());
  if (found == phase_.memories.end()) phase_.memories.push_back(memory);
  return id;
}

int PhaseBuilder::add_counter(const std::string& name, int64_t count) {
  phase_.counter_names.push_back(name);
  ranges_.push_back({0, count - 1});
  return static_cast<int>(ranges_.size()) - 1;
}

Affine PhaseBuilder::parallel_counter(const std::string& name, const Size& count) {
  check(phase_.sizes.size() + phase_.parallel.size() == ranges_.size(), "parallel counters come first");
  phase_.parallel.push_back(count);
  return Affine::variable(add_counter(name, count.high()));
}

Interval PhaseBuilder::bounds(const Affine& value) const {
  Interval range = value.bounds(ranges_);
  for (const Fact& fact : facts_) {
    const Affine::Term lead = fact.value.terms().back();
    const int64_t factor = value.coefficient(lead.variable) / lead.coefficient;
    if (factor == 0) continue;
    const Interval rest = Affine(value).add(fact.value, -factor).bounds(ranges_);
    const int64_t a = factor * fact.range.low;
    const int64_t b = factor * fact.range.high;
    range = intersect(range, {rest.low + std::min(a, b), rest.high + std::max(a, b)});
  }
  return range;
}

std::optional<std::vector<int64_t>> PhaseBuilder::values_within(const Affine& value, Interval window,
                                                                size_t most) const {
  window = intersect(window, bounds(value));
  if (window.low > window.high) return std::vector<int64_t>();
  std::vector<Affine::Term> terms = value.terms();
  std::ranges::sort(terms, std::greater(), [](const Affine::Term& term) { return std::abs(term.coefficient); });
  Affine rest = value - value.constant();
  std::set<int64_t> sums{value.constant()};
  for (const auto [counter, coefficient] : terms) {
    const Interval reach = rest.add(Affine::variable(counter), -coefficient).bounds(ranges_);
    std::set<int64_t> next;
    for (const int64_t sum : sums) {
      const Interval useful = divide({window.low - sum - reach.high, window.high - sum - reach.low}, coefficient);
      const Interval tried = intersect(useful, ranges_[counter]);
      for (int64_t x = tried.low; x <= tried.high; ++x) {
        next.insert(sum + coefficient * x);
        if (next.size() > std::max(most, kMostPartialSums)) return std::nullopt;
      }
    }
    sums = std::move(next);
  }
  if (sums.size() > most) return std::nullopt;
  return std::vector(sums.begin(), sums.end());
}

std::optional<bool> PhaseBuilder::decide(const Guard& guard, int64_t reach) const {
  const Interval range = bounds(guard.value);
  const int64_t low = range.low + std::min<int64_t>(reach, 0);
  const int64_t high = range.high + std::max<int64_t>(reach, 0);
  if (range.low > range.high || guard.extent <= 0 || high < 0 || low >= guard.extent) return false;
  return low >= 0 && high < guard.extent ? std::optional(true) : std::nullopt;
}

ir::Block PhaseBuilder::nested(const std::vector<Guard>& known, const Body& body) {
  const std::vector<Interval> ranges = ranges_;
  const size_t fact_count = facts_.size();
  std::map<Key, Register> values = values_;
  for (const Guard& guard : known) {
    if (guard.value.terms().size() > 1) {
      facts_.push_back({guard.value, {0, guard.extent - 1}});
    } else if (!guard.value.is_constant()) {
      const auto [counter, coefficient] = guard.value.terms()[0];
      const int64_t low = -guard.value.constant();
      ranges_[counter] = intersect(ranges_[counter], divide({low, low + guard.extent - 1}, coefficient));
    }
  }
  ir::Block block;
  ir::Block* outer = std::exchange(block_, &block);
  if (std::ranges::all_of(ranges_, [](const Interval& range) { return range.low <= range.high; })) body();
  block_ = outer;
  values_ = std::move(values);
  facts_.resize(fact_count);
  std::ranges::copy(ranges, ranges_.begin());
  std::fill(ranges_.begin() + std::ssize(ranges), ranges_.end(), Interval());
  return block;
}

void PhaseBuilder::loop(const std::string& name, int64_t count, std::vector<ir::For::Clamp> clamps,
                        const std::function<void(const Affine&)>& body) {
  const int counter = add_counter(name, count);
  const auto as_guard = [&](const ir::For::Clamp& clamp) {
    return Guard{clamp.origin + Affine::variable(counter) * clamp.step, clamp.extent};
  };
  std::erase_if(clamps, [&](const ir::For::Clamp& clamp) { return decide(as_guard(clamp)) == true; });
  std::vector<Guard> known;
  std::ranges::transform(clamps, std::back_inserter(known), as_guard);
  ir::Block block = nested(known, [&] { body(Affine::variable(counter)); });
  if (!block.empty()) emit({ir::For{counter, count, std::move(clamps), std::move(block)}});
}

void PhaseBuilder::branch(std::vector<Guard> conditions, const Body& then, const Body& otherwise) {
  if (std::ranges::any_of(conditions, [&](const Guard& guard) { return decide(guard) == false; })) {
    if (otherwise) otherwise();
    return;
  }
  std::erase_if(conditions, [&](const Guard& guard) { return decide(guard) == true; });
  if (conditions.empty()) return then();
  ir::If statement{.then = nested(conditions, then)};
  if (otherwise) statement.otherwise = nested({}, otherwise);
  statement.conditions = std::move(conditions);
  if (!statement.then.empty() || !statement.otherwise.empty()) emit({std::move(statement)});
}

ir::Register PhaseBuilder::add_register(ir::RegisterType type) {
  phase_.registers.push_back(type);
  return Register(phase_.registers.size() - 1);
}

ir::Register PhaseBuilder::numbered(Key key, ir::RegisterType type,
                                    const std::function<ir::Statement(Register)>& make) {
  Register& result = values_[std::move(key)];
  if (!result.valid()) emit(make(result = add_register(type)));
  return result;
}

std::optional<Scalar> PhaseBuilder::known_value(Register value) const {
  const auto found = literals_.find(value);
  return found == literals_.end() ? std::nullopt : std::optional(found->second);
}

ir::Register PhaseBuilder::literal(DType dtype, Scalar value) {
  return numbered(std::vector<int64_t>{kLiteral, static_cast<int>(dtype), bits(value)}, {dtype}, [&](Register result) {
    literals_[result] = value;
    return ir::Statement{ir::SetLiteral{result, value}};
  });
}

ir::Register PhaseBuilder::index(const Affine& value, int64_t lane_step, int lanes) {
  if (lane_step == 0) lanes = 1;
  if (lanes == 1 && value.is_constant()) return literal(DType::Int64, {.integer = value.constant()});
  std::vector<int64_t> key{kIndex, lane_step, lanes, value.constant()};
  for (const auto [counter, coefficient] : value.terms()) key.insert(key.end(), {counter, coefficient});
  return numbered(std::move(key), {DType::Int64, lanes},
                  [&](Register result) { return ir::Statement{ir::SetIndex{result, value, lane_step}}; });
}

ir::Register PhaseBuilder::compute(Op op, DType dtype, std::vector<Register> operands) {
  std::vector<int64_t> key{static_cast<int>(op), static_cast<int>(dtype)};
  int lanes = 1;
  bool changing = false;
  for (const Register operand : operands) {
    key.push_back(operand.value);
    lanes = std::max(lanes, type(operand).lanes);
    changing |= type(operand).accumulator;
  }
  if (changing) values_.erase(key);
  return numbered(std::move(key), {dtype, lanes},
                  [&](Register result) { return ir::Statement{ir::Compute{result, op, std::move(operands)}}; });
}

ir::Register PhaseBuilder::resize(Register source, int lanes, std::optional<Scalar> fill) {
  if (type(source).lanes == lanes) return source;
  const Register result = add_register({type(source).dtype, lanes});
  assign(result, source, fill);
  return result;
}

ir::Register PhaseBuilder::reduce_lanes(Op op, Register source) {
  if (type(source).lanes == 1) return source;
  const Register result = add_register({type(source).dtype});
  emit({ir::ReduceLanes{result, op, source}});
  return result;
}

bool PhaseBuilder::simplify(ir::Address& address, int lanes) const {
  if (lanes == 1) {
    address.lane_step = 0;
    for (ir::LaneGuard& guard : address.guards) guard.lane_step = 0;
  }
  std::ranges::sort(address.guards);
  address.guards.erase(std::ranges::unique(address.guards).begin(), address.guards.end());
  bool reachable = true;
  std::erase_if(address.guards, [&](const ir::LaneGuard& guard) {
    const std::optional<bool> holds = decide(guard.guard, guard.lane_step * (lanes - 1));
    reachable &= holds != false;
    return holds.has_value();
  });
  return reachable;
}

ir::Register PhaseBuilder::read(ir::Address address, int lanes, Scalar fill) {
  const ir::Memory& source = phase_.memories[address.memory.index()];
  if (!simplify(address, lanes)) return literal(source.dtype, fill);
  const bool varies = address.lane_step != 0 || (address.loaded.valid() && type(address.loaded).lanes > 1) ||
                      std::ranges::any_of(address.guards, [](const ir::LaneGuard& guard) { return guard.lane_step; });
  if (!varies) lanes = 1;
  const int64_t first = address.offset.constant();
  if (source.scope == ir::Scope::Table && !varies && address.offset.is_constant() && !address.loaded.valid() &&
      address.guards.empty() && first >= 0 && first < source.elements) {
    return literal(source.dtype, read_scalar(source.dtype, source.table.bytes().data(), first));
  }
  return numbered(std::pair(address, std::vector<int64_t>{lanes, bits(fill)}), {source.dtype, lanes},
                  [&](Register result) { return ir::Statement{ir::Read{result, std::move(address), fill}}; });
}

void PhaseBuilder::write(ir::Address address, Register source, int lanes) {
  if (simplify(address, lanes)) emit({ir::Write{std::move(address), resize(source, lanes)}});
}

void PhaseBuilder::assign(Register accumulator, Register source, std::optional<Scalar> fill) {
  emit({ir::Resize{accumulator, source, fill}});
}

void PhaseBuilder::update(Register accumulator, Op op, std::vector<Register> operands) {
  emit({ir::Compute{accumulator, op, std::move(operands)}});
}

void PhaseBuilder::prefetch(const ir::Address& place) {
  if (values_.try_emplace(std::pair(place, std::vector<int64_t>())).second)
    emit({ir::Prefetch{place.memory, place.offset, place.scaled}});
}

void PhaseBuilder::fence() {
  forget_values();
  emit({ir::Fence{}});
}

}  // namespace tilesmith
