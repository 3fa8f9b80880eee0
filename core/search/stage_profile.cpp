#include "search/stage_profile.h"

#include <algorithm>
#include <array>
#include <optional>

#include "compute/narrow_product.h"
#include "compute/nibble_product.h"
#include "compute/paired_product.h"
#include "compute/product.h"
#include "cost/machine_model.h"
#include "schedule/algorithms.h"
#include "schedule/invariants.h"

namespace tilesmith {
namespace {

constexpr int64_t kLargestUnrolledTable = 40;
constexpr int64_t kLongestMatrixSide = 9;  // of a larger one

Operand operand_of(const State& state, const Stage& stage, const Access& access) {
  const Affine offset = flat_offset(state.dag.tensor(access.tensor), access);
  Access loaded{access.tensor};
  for (const Index& index : access.indices) {
    if (index.loaded) loaded.indices.push_back(index);
  }
  Operand operand{.access = access, .constant = state.is_constant(access.tensor)};
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    operand.steps.push_back(depends_on(loaded, axis) ? Operand::kIrregular : offset.coefficient(axis));
  }
  operand.remade = !operand.constant && is_remade(state, access.tensor);
  const auto same_tensor = [&](const Load* load) { return load->access.tensor == access.tensor; };
  operand.packable = access.is_affine() && std::ranges::count_if(stage.loads(), same_tensor) == 1 &&
                     !(operand.constant && follows_sizes(stage, access));
  return operand;
}

std::vector<Operand> operands_of(const State& state, const Stage& stage, const Expr& expr) {
  std::vector<Operand> operands;
  visit(expr, [&](const Expr& part) {
    if (const auto* load = part.as<Load>()) operands.emplace_back(operand_of(state, stage, load->access)).load = part;
  });
  return operands;
}

void sort_by_step(std::vector<int>& axes, const Operand& operand) {
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) { return std::abs(operand.steps[axis]); });
}

void find_tables(const Dag& dag, StageProfile& profile) {
  profile.in_table.assign(profile.extents.size(), false);
  std::erase_if(profile.body, [&](const Operand& operand) {
    const Tensor& tensor = dag.tensor(operand.access.tensor);
    double copies = 1;
    for (int axis = 0; axis < std::ssize(profile.extents); ++axis) {
      if (operand.varies(axis)) copies *= static_cast<double>(profile.extents[axis]);
    }
    const bool is_matrix = tensor.shape.size() == 2 && std::ranges::max(tensor.shape) <= kLongestMatrixSide;
    if (profile.has_table || profile.reductions.empty() || !holds_coefficients(tensor, profile.stage) ||
        !operand.access.is_affine() || follows_sizes(profile.stage, operand.access) ||
        (copies > kLargestUnrolledTable && !is_matrix)) {
      return false;
    }
    for (int axis = 0; axis < std::ssize(profile.extents); ++axis) profile.in_table[axis] = operand.varies(axis);
    return profile.has_table = true;
  });
}

// The positions in the body of a product's two operands, whatever scales and zero points it also reads. Any other
// reduction over two loads, such as a distance, reuses them in the same way.
std::optional<std::array<int, 2>> reused_operands(const std::optional<Product>& product,
                                                  const std::vector<Operand>& body) {
  if (body.size() == 2) return std::array{0, 1};
  if (!product || !product->has_two_operands()) return std::nullopt;
  std::array<int, 2> positions{};
  for (size_t f = 0; f < positions.size(); ++f) {
    const auto found = std::ranges::find(body, product->factors[f].read.node(),
                                         [](const Operand& operand) { return operand.load.node(); });
    if (found == body.end() || !found->access.is_affine()) return std::nullopt;
    positions[f] = static_cast<int>(found - body.begin());
  }
  return positions;
}

void find_reuse(const Dag& dag, const std::optional<Product>& product, StageProfile& profile) {
  const std::optional<std::array<int, 2>> pair = reused_operands(product, profile.body);
  if (profile.reductions.empty() || !pair) return;
  const auto is_panels = [&](int position) {
    const Operand& operand = profile.body[position];
    return std::pair(operand.constant, !profile.spatial.empty() && operand.varies(profile.spatial.back()));
  };
  const auto [first, second] = *pair;
  profile.panels = is_panels(first) > is_panels(second) ? first : second;
  profile.other = profile.panels == first ? second : first;
  const std::vector<AxisRole> roles =
      axis_roles(profile.stage, profile.body[profile.other].load, profile.body[profile.panels].load, &dag);
  for (const int axis : profile.spatial) {
    (roles[axis] == AxisRole::Batch    ? profile.batch
     : roles[axis] == AxisRole::Column ? profile.columns
                                       : profile.rows)
        .push_back(axis);
  }
}

void find_widenings(const std::optional<Product>& product, StageProfile& profile) {
  if (!product || product->dtype != DType::Float32 || profile.panels < 0 || !product->has_two_operands()) return;
  for (Operand& operand : profile.body) {
    const auto is_read = [&](const Factor& factor) { return factor.read.node() == operand.load.node(); };
    const auto* factor = std::ranges::find_if(product->factors, is_read);
    operand.is_parameter = factor == product->factors.end();
    if (!operand.is_parameter) operand.widening_ops = instruction_count(factor->value);
  }
  profile.body_ops = 1;
}

// As a product of the first words of its operands, for which the other loads are like scales.
Product as_product(const NibbleProduct& nibbles) {
  return {{Factor{nibbles.bytes, nibbles.bytes}, Factor{nibbles.nibbles, nibbles.nibbles}}, DType::Int32};
}

Product as_product(const PairedProduct& paired) {
  return {{Factor{paired.input, paired.input}, Factor{paired.weights, paired.weights}}};
}

void count_nibble_work(int dots, StageProfile& profile) {
  for (Operand& operand : profile.body) operand.is_parameter = true;
  Operand& panels = profile.body[profile.panels];
  profile.nibble_dots = dots;
  profile.body[profile.other].growth = dots;
  panels.growth = dots / 2.0;
  // A mask for each dot, and a shift for every other.
  panels.widening_ops = dots + panels.growth;
  profile.body_ops -= panels.growth;
  profile.shares_panels = false;
}

}  // namespace

bool Operand::guarded_along(int axis) const {
  return std::ranges::any_of(access.guards, [&](const Guard& guard) { return guard.value.coefficient(axis) != 0; });
}

double instruction_count(const Expr& expr) {
  double count = 0;
  visit(expr, [&](const Expr& part) {
    if (const auto* apply = part.as<Apply>()) count += MachineModel::instructions(apply->op);
  });
  return count;
}

StageProfile::StageProfile(const State& state, StageId stage_id)
    : id(stage_id),
      stage(state.stage(id)),
      extents(state.nest(id).extents),
      body(operands_of(state, stage, repeated_work(stage))),
      epilogue(operands_of(state, stage, stage.epilogue)),
      store(operand_of(state, stage, stage.store)),
      body_ops(instruction_count(repeated_work(stage))),
      epilogue_ops(instruction_count(stage.epilogue)) {
  const std::optional<Product> product = match_product(stage);
  if (stage.reducer && !product) ++body_ops;  // a multiply-add is one
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    const bool is_whole = state.nest(id).origins[axis] == 0 && extents[axis] == stage.axes[axis].extent;
    if (extents[axis] > 1 || (varies(axis) && is_whole)) (is_reduction(axis) ? reductions : spatial).push_back(axis);
  }
  sort_by_step(spatial, store);
  find_tables(state.dag, *this);
  const std::optional<NibbleProduct> nibbles = match_nibble_product(stage);
  const std::optional<PairedProduct> paired = match_paired_product(stage);
  find_reuse(state.dag, nibbles ? as_product(*nibbles) : paired ? as_product(*paired) : product, *this);
  is_paired = paired && panels >= 0;
  if (is_paired) body[panels].growth = body[other].growth = PairedProduct::kTerms;
  find_widenings(product, *this);
  shares_panels = !columns.empty() && state.is_shared(body[panels].access.tensor);
  if (nibbles && panels >= 0) count_nibble_work(nibbles->dots, *this);
  if (!body.empty()) sort_by_step(reductions, other >= 0 ? body[other] : body.back());
}

StageProfile::StageProfile(const State& state, StageId stage_id, const Target& target) : StageProfile(state, stage_id) {
  lanes = lanes_for(stage, target.lanes());
  if (is_paired) body_ops = MachineModel(target).paired_instructions();
  if (!narrow_operands(stage) || !suits_dot_products() || !body[panels].packable) return;
  const DotProduct* best = best_dot_product(target, body[other].load.dtype(), body[panels].load.dtype());
  const int last = reductions.back();
  if (best == nullptr || body[other].steps[last] != 1 || extents[last] < best->steps || varies(last)) return;
  dot = best;
  for (Operand& operand : body) operand.widening_ops = 0;
  body_ops = MachineModel::instructions(*dot) / dot->steps;
  std::vector<int64_t>& steps = body[panels].steps;
  panels_lie_in_words = columns.size() == 1 && steps[last] == 1 && steps[columns[0]] == dot->steps;
  if (panels_lie_in_words) steps[columns[0]] = 1;
}

bool StageProfile::suits_dot_products() const {
  double uses = 1;
  for (const int axis : rows) uses *= static_cast<double>(extents[axis]);
  return !columns.empty() && (body[panels].constant || uses >= kLeastReuseToPack);
}

int64_t StageProfile::vectors_in_a_region(const State& state, int64_t vector_registers) const {
  const bool may_cut = std::ranges::any_of(state.dag.tensors, &Tensor::shared) && !varies(spatial.back());
  return may_cut ? shared_panel_vectors(vector_registers) : 1;
}

double StageProfile::size(const Spans& spans, bool reduction) const {
  double product = 1;
  for (const int axis : reduction ? reductions : spatial) product *= static_cast<double>(spans[axis]);
  return product;
}

Shape footprint(const Tensor& tensor, const Access& access, const Spans& spans) {
  Shape shape = tensor.shape;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (access.indices[d].loaded) continue;
    int64_t size = 1;
    for (const auto [axis, step] : access.indices[d].affine.terms()) size += std::abs(step) * (spans[axis] - 1);
    shape[d] = std::min(shape[d], size);
  }
  return shape;
}

double footprint_bytes(const Dag& dag, const Access& access, const Spans& spans) {
  const Tensor& tensor = dag.tensor(access.tensor);
  double bytes = static_cast<double>(byte_size(tensor.dtype));
  for (const Index& index : access.indices) {
    // A window's overlap and a stride's gaps each make one of these the smaller.
    double reach = 1;
    double points = 1;
    for (const auto [axis, step] : index.affine.terms()) {
      reach += static_cast<double>(std::abs(step) * (spans[axis] - 1));
      points *= static_cast<double>(spans[axis]);
    }
    bytes *= index.loaded ? static_cast<double>(tensor.shape[&index - access.indices.data()]) : std::min(reach, points);
  }
  return bytes;
}

}  // namespace tilesmith
