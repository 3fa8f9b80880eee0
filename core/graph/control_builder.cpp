// Variables, cells and blocks, and the sizes and routines that are made of them.
#include "graph/control_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/shell_word.h"
#include "compute/varying.h"
#include "graph/control_region.h"
#include "graph/size_search.h"

namespace tilesmith {
namespace {

constexpr size_t kMostLowEnds = 8;  // each costs an import

void forget_open_questions(FlowSizes& sizes) {
  std::erase_if(sizes.proved, [](const auto& entry) { return !entry.second; });
}

}  // namespace

bool has_variable_from(const Size& size, int number) {
  return !size.is_fixed() && size.variables().back().number >= number;
}

bool FlowControl::has_inner_variable(const Size& size) const {
  return !variables.empty() && has_variable_from(size, first_variable);
}

bool outputs_need_control(const Dataflow& flow) {
  if (flow.control.is_straight()) return false;
  std::vector<bool> needed(flow.tensors.size());
  for (const FlowPort& port : flow.outputs) needed.at(port.tensor.index()) = true;
  bool found = false;
  const auto note = [&](const Size& size) { found |= flow.control.has_inner_variable(size); };
  for (size_t t = needed.size(); t-- > 0 && !found;) {
    if (!needed[t]) continue;
    const FlowTensor& tensor = flow.tensors[t];
    found = flow.control.places.contains(TensorId(t));
    std::ranges::for_each(tensor.shape, note);
    if (const auto* view = tensor.as<flow::Indexed>()) std::ranges::for_each(view->starts, note);
    if (const auto* computed = tensor.as<flow::Computed>()) {
      for (const Stage& stage : computed->stages) visit_sizes(stage, note);
    }
    for (const TensorId operand : tensor.operands()) needed[operand.index()] = true;
  }
  return found;
}

std::vector<bool> outside_bodies(const Dataflow& flow) {
  std::vector<bool> is_outside(flow.tensors.size());
  int depth = 0;
  for (const FlowBlock& block : flow.control.blocks) {
    std::fill(is_outside.begin() + static_cast<ptrdiff_t>(block.first_tensor), is_outside.end(), depth == 0);
    depth += std::holds_alternative<ending::Enter>(block.ending) - std::holds_alternative<ending::Leave>(block.ending);
  }
  return is_outside;
}

FlowControl with_tensors(FlowControl control, const std::vector<TensorId>& moved, const std::vector<size_t>& starts) {
  const auto move = [&](TensorId& id) { id = moved.at(id.index()); };
  for (const auto& [id, place] : std::exchange(control.places, {})) control.places[moved.at(id.index())] = place;
  for (FlowBlock& block : std::span(control.blocks).subspan(1)) block.first_tensor = starts.at(block.first_tensor);
  for (FlowBlock& block : control.blocks) {
    for (CellStore& store : block.stores) move(store.source);
    if (auto* read = std::get_if<ending::Read>(&block.ending)) move(read->source);
    if (auto* routine = std::get_if<ending::Routine>(&block.ending)) std::ranges::for_each(routine->inputs, move);
  }
  return control;
}

ControlBuilder::Region::Region(ControlBuilder& builder, const Size& condition, const Size& fact)
    : builder_(builder),
      control_(builder.control_),
      entry_(builder.end_block(ending::Enter{condition})),
      proved_(builder.builder_.flow_.sizes.proved),
      nonzero_positions_(control_.nonzero_positions),
      totals_(control_.totals) {
  ++control_.depth;
  if (builder.builder_.holds(1 - fact)) {
    entry().condition = 0;
  } else if (!always(fact)) {
    control_.blocks.back().facts.push_back(fact);
  }
  forget_open_questions(builder.builder_.flow_.sizes);
}

ControlBuilder::Region::~Region() {
  if (!is_open_) return;
  entry() = {0};
  close();
}

ending::Enter& ControlBuilder::Region::entry() const { return std::get<ending::Enter>(control_.blocks[entry_].ending); }

void ControlBuilder::Region::refuse(std::string text) const {
  control_.blocks[entry_ + 1].needs = {{0, std::move(text)}};
}

void ControlBuilder::Region::close() {
  builder_.end_block(ending::Leave{});
  control_.blocks.back().facts = control_.blocks[entry_].facts;
  builder_.builder_.flow_.sizes.proved = std::move(proved_);
  control_.nonzero_positions = std::move(nonzero_positions_);
  control_.totals = std::move(totals_);
  --control_.depth;
  is_open_ = false;
}

size_t ControlBuilder::end_block(Ending ending) {
  control_.blocks.back().ending = std::move(ending);
  control_.blocks.push_back({builder_.flow().tensors.size(), control_.blocks.back().facts});
  return control_.blocks.size() - 2;
}

void ControlBuilder::add_need(Need need) {
  const std::vector<SizeVariable> variables = need.holds.variables();
  if (control_.depth == 0 && variables.size() == 1 && control_.keys.contains(variables[0].number)) {
    const std::optional<std::vector<int64_t>> turns = turning_points(need.holds, 1);
    const auto at_high = [](const SizeVariable& variable) { return Size(variable.high); };
    if (turns && !turns->empty() && always(need.holds.substitute(at_high))) {
      throw LowEnd{control_.keys.at(variables[0].number), turns->front(), std::move(need.text)};
    }
  }
  FlowBlock& block = control_.blocks.back();
  if (!builder_.holds(1 - need.holds)) block.facts.push_back(need.holds);
  block.needs.push_back(std::move(need));
  forget_open_questions(builder_.flow_.sizes);
}

std::optional<int64_t> ControlBuilder::named_bound() const {
  for (const std::string& name : control_.outputs) {
    const auto found = control_.bounds.by_tensor.find(name);
    if (found != control_.bounds.by_tensor.end()) return found->second;
  }
  return std::nullopt;
}

std::string ControlBuilder::bound_text(int64_t bound) const {
  return fmt::format("{} needs a size above its bound of {}; raise that with --bound {}", control_.node, bound,
                     shell_word(control_.outputs.at(0) + "=N"));
}

int ControlBuilder::add_variable(int64_t low, int64_t high, InnerVariable form) {
  const int number = control_.first_variable + static_cast<int>(control_.variables.size());
  if (number >= kMostSizeVariables) {
    throw UserError(fmt::format("more than {} sizes that vary", kMostSizeVariables), UserError::Kind::Unsupported);
  }
  form.most = form.most == 0 ? high : min(form.most, high);
  const auto most = static_cast<double>(std::max<int64_t>(form.most.typical(), 1));
  const int64_t typical = form.usual ? form.usual->typical() : std::llround(std::ceil(std::pow(most, 0.65)));
  form.variable = {number, control_.outputs.at(0), low, high, std::clamp(typical, low, high)};
  control_.variables.push_back(std::move(form));
  return number;
}

Size ControlBuilder::variable(int number) const {
  return Size::of(control_.variables.at(number - control_.first_variable).variable);
}

int64_t ControlBuilder::high_end(const DataRange& range) const {
  int64_t high = std::min(range.most ? range.most->high() : kLargestSizeVariable, kLargestSizeVariable);
  if (range.usual) return std::max(high, range.low);
  if (const std::optional<int64_t> named = named_bound()) {
    high = std::min(high, *named);
  } else if (!range.most || range.is_also_bounded) {
    high = std::min(high, range.beyond + control_.bounds.general);
  }
  return std::max(high, range.low);
}

Size ControlBuilder::read_size(const Array& value, const DataRange& range) {
  const int64_t high = high_end(range);
  const bool is_bounded = !range.most || high < range.most->high();
  const int64_t shift = std::min<int64_t>(range.low, 0);  // no variable is negative
  Array number = builder_.reshape(value, {});
  if (shift != 0 || number.dtype != DType::Int64) {
    number =
        builder_.map("size", {number}, [&](const auto& e) { return cast(DType::Int64, e[0]) - size_value(shift); });
  }
  const std::optional<Size> usual = range.usual ? std::optional(*range.usual - shift) : std::nullopt;
  const auto is_own = [&](const InnerVariable& inner) { return inner.variable.name == control_.outputs.at(0); };
  const std::string misfit = control_.node + " is given a size or a setting that it cannot take";
  LowEnd least{fmt::format("{} {}", std::ranges::count_if(control_.variables, is_own), control_.outputs.at(0)),
               range.low - shift, misfit};
  for (const LowEnd& known : control_.low_ends) {
    if (known.key == least.key && known.low > least.low && known.low <= high - shift) least = known;
  }
  const int made = add_variable(least.low, high - shift, {{}, range.most.value_or(high) - shift, usual, is_bounded});
  if (control_.depth == 0 && control_.low_ends.size() < kMostLowEnds) control_.keys[made] = least.key;
  end_block(ending::Read{made, number.id, least.text, is_bounded ? bound_text(high) : misfit});
  const Size size = variable(made) + shift;
  if (range.most && !builder_.holds(at_most(size, *range.most))) add_need({at_most(size, *range.most), misfit});
  return size;
}

void ControlBuilder::read_flag(int number, const Array& flag) {
  const Array value = builder_.map("flag", {builder_.reshape(flag, {})},
                                   [](const auto& e) { return cast(DType::Int64, cast(DType::Bool, e[0])); });
  const std::string misfit = control_.node + " is given a condition that is neither true nor false";
  end_block(ending::Read{number, value.id, misfit, misfit});
}

int ControlBuilder::add_cell(DType dtype, int64_t elements) {
  control_.cells.push_back({dtype, elements, control_.outputs.at(0)});
  return static_cast<int>(control_.cells.size()) - 1;
}

void ControlBuilder::store(const Array& source, const CellPlace& target) {
  Cell& cell = control_.cells.at(target.cell);
  check(cell.dtype == source.dtype, "a cell has one type");
  cell.elements = std::max(cell.elements, element_count(bound_shape(source.shape)));
  if (source.size() != 0) control_.blocks.back().stores.push_back({source.id, target});
}

Array ControlBuilder::held(const CellPlace& place, Dims shape) {
  if (!control_.blocks.back().stores.empty()) end_block({});
  const TensorId given(builder_.flow().tensors.size());
  const Array result = builder_.add({"held", control_.cells.at(place.cell).dtype, std::move(shape), flow::Given{}});
  if (builder_.flow()[given].as<flow::Given>() != nullptr) control_.places[given] = place;
  Cell& cell = control_.cells[place.cell];
  cell.elements = std::max(cell.elements, element_count(bound_shape(result.shape)));
  return result;
}

Array ControlBuilder::as_data(const Array& x) {
  const CellPlace place{add_cell(x.dtype, 0)};
  store(x, place);
  return held(place, x.shape);
}

std::vector<int> ControlBuilder::call_routine(ts_routine kind, const std::vector<Array>& inputs, Dims sizes,
                                              const std::vector<RoutineOutput>& outputs) {
  ending::Routine routine{.kind = kind, .sizes = std::move(sizes)};
  for (const Array& input : inputs) routine.inputs.push_back(input.id);
  for (const RoutineOutput& output : outputs) routine.cells.push_back(add_cell(output.dtype, output.elements));
  end_block(routine);
  return routine.cells;
}

Array ControlBuilder::gather_parts(const std::vector<Array>& parts, int axis, Dims shape) {
  if (!control_.totals.contains(shape[axis])) {
    const Size& sum = shape[axis];
    const int total =
        add_variable(std::max<int64_t>(sum.low(), 0), sum.high(), {{}, sum, sum, false, InnerVariable::Kind::Total});
    end_block(ending::Set{{{total, sum}}});
    control_.totals[sum] = variable(total);
  }
  shape[axis] = control_.totals.at(shape[axis]);
  std::vector<int> swap(shape.size());
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[0], swap[axis]);
  std::swap(shape[0], shape[axis]);
  CellPlace place{add_cell(parts.front().dtype, 0)};
  for (const Array& part : parts) {
    store(builder_.transpose(part, swap), place);
    place.offset += part.size();
  }
  return builder_.transpose(held({place.cell}, std::move(shape)), swap);
}

}  // namespace tilesmith
