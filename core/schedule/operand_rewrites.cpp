// For Y[i, j] = sum(k < 5) int32(X[2 * i, k]) * int32(W[k, j]), "widen" gives:
//
//   X_wide[i, k < 6] = int16(pad(X[2 * i, k], 0))
//   Y[i, j] = sum(k < 6) int32(X_wide[i, k]) * int32(pad(W[k, j], 0))
#include "schedule/operand_rewrites.h"

#include <algorithm>
#include <array>
#include <utility>

#include "schedule/apply.h"

namespace tilesmith {
namespace {

constexpr int64_t kWordBytes = 4;
constexpr double kSignShift = 128;

struct Naming {
  OperandRewrite kind;
  std::string_view algorithm;  // stores hold it
  std::string_view suffix;     // of the copy
};

constexpr std::array<Naming, 3> kNamings = {{{OperandRewrite::Align, "align", "_aligned"},
                                             {OperandRewrite::Widen, "widen", "_wide"},
                                             {OperandRewrite::Resign, "resign", "_resigned"}}};

const Naming& naming_of(OperandRewrite kind) { return *std::ranges::find(kNamings, kind, &Naming::kind); }

std::vector<Affine::Term> moving_terms(const Stage& stage, const Affine& value) {
  std::vector<Affine::Term> terms = value.terms();
  std::erase_if(terms, [&](const Affine::Term& term) { return stage.axes[term.variable].size() == 1; });
  return terms;
}

// Where the steps of a word lie.
struct WordAxis {
  int axis = 0;
  int dimension = 0;   // of the shared operand
  int64_t extent = 0;  // in whole words
};

// The one that adds the fewest steps, and of equals the one that is nearest to adjacent already.
std::optional<WordAxis> word_axis(const Dag& dag, const Stage& stage, const NarrowOperands& operands, int64_t steps) {
  const Access& shared = operands[0].as<Load>()->access;
  const Load& other = *operands[1].as<Load>();
  const Affine offset = flat_offset(dag.tensor(shared.tensor), shared);
  std::vector<WordAxis> found;
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    const auto moves = [&](const Index& index) { return index.affine.coefficient(axis) != 0; };
    const int64_t extent = stage.axes[axis].extent;
    if (!stage.axes[axis].reduction || extent == 1 || stage.axes[axis].varies() ||
        std::ranges::count_if(shared.indices, moves) != 1)
      continue;
    const auto index = std::ranges::find_if(shared.indices, moves);
    const bool slides = moving_terms(stage, index->affine).size() > 1;
    if (slides && index->affine.coefficient(axis) != 1) continue;
    // An added step of a window meets a real element, and 0 times a float need not be 0.
    const bool can_grow = !(slides && is_float(stage.body.dtype())) && other.fill == Scalar{};
    if (extent % steps != 0 && !can_grow) continue;
    found.push_back({axis, static_cast<int>(index - shared.indices.begin()), round_up(extent, steps)});
  }
  if (found.empty()) return std::nullopt;
  return std::ranges::min(found, {}, [&](const WordAxis& one) {
    return std::pair(static_cast<double>(one.extent) / static_cast<double>(stage.axes[one.axis].extent),
                     std::abs(offset.coefficient(one.axis)));
  });
}

// The dimension whose index a guard tests, give or take a constant.
std::optional<size_t> guarded_dimension(const Stage& stage, const Access& access, const Guard& guard) {
  for (size_t d = 0; d < access.indices.size(); ++d) {
    if (moving_terms(stage, access.indices[d].affine - guard.value).empty()) return d;
  }
  return std::nullopt;
}

// Padding with 0 is better skipped, and the steps of a word are better read without a test.
bool copies_padding(const Stage& stage, const Load& load, const WordAxis& word) {
  const std::vector<Guard>& guards = load.access.guards;
  const auto is_tied = [&](const Guard& guard) { return guarded_dimension(stage, load.access, guard).has_value(); };
  const auto cuts_words = [&](const Guard& guard) { return guard.value.coefficient(word.axis) != 0; };
  return !guards.empty() && std::ranges::all_of(guards, is_tied) &&
         (load.fill != Scalar{} || std::ranges::any_of(guards, cuts_words));
}

class OperandRewriter {
 public:
  OperandRewriter(State& state, StageId id, OperandRewrite kind, NarrowOperands operands, WordAxis word)
      : state_(state),
        id_(id),
        kind_(kind),
        operands_(std::move(operands)),
        word_(word),
        stage_(state.stage(id)),
        read_(*operands_[0].as<Load>()),
        source_(state.dag.tensor(read_.access.tensor)),
        moves_guards_(copies_padding(stage_, read_, word)) {}

  void run() {
    if (kind_ == OperandRewrite::Resign) make_up_for_shift();
    const int64_t real_steps = std::exchange(stage_.axes[word_.axis].extent, word_.extent);
    Load other = *operands_[1].as<Load>();
    if (real_steps < word_.extent) other.access.guards.push_back({Affine::variable(word_.axis), real_steps});
    const DType dtype = stage_.body.dtype();
    stage_.body = cast(dtype, copied(real_steps)) * cast(dtype, Expr({operands_[1].dtype(), std::move(other)}));
    state_.dag.stages[id_.index()] = std::move(stage_);
    state_.reset_loops(id_);
  }

 private:
  DType copy_type() const { return rewritten_type(source_.dtype, kind_).value(); }

  Expr converted(const Expr& element) const {
    if (kind_ != OperandRewrite::Resign) return cast(copy_type(), element);
    const Expr sign_bit = cast(element.dtype(), literal(DType::Int32, kSignShift));
    return cast(copy_type(), compute(Op::Xor, {element, sign_bit}));
  }

  // a * b = (a - 128) * b + 128 * b
  void make_up_for_shift() {
    OperandSum sum = operand_sum(stage_, operands_[1]);
    sum.stage.name = stage_.name + "_shift";
    const double shift = is_signed_integer(source_.dtype) ? -kSignShift : kSignShift;
    sum.stage.epilogue = reduced(DType::Int32) * literal(DType::Int32, shift);
    const TensorId tensor = add_temporary(state_, sum.stage.name, DType::Int32, sum.shape, row_major_steps(sum.shape));
    sum.stage.store.tensor = tensor;
    state_.insert_stage(std::move(sum.stage), id_);
    stage_.epilogue = with_total(stage_.epilogue, reduced(DType::Int32) + state_.dag.load(tensor, sum.at));
  }

  // One dimension of the copy.
  struct Stretch {
    Size size = 1;
    Affine read;        // by the product
    int64_t first = 0;  // in the source
    int64_t step = 1;
  };

  // An axis that has a dimension to itself takes just its own elements, and a window all that it slides over.
  Stretch stretch(int d) const {
    const Affine& index = read_.access.indices[d].affine;
    const Size whole = source_.dims()[d];
    if (!moves_guards_ && d != word_.dimension && !stage_.stays_within(index, whole)) {
      return {whole, index};  // the guards that stay keep it inside
    }
    if (const std::vector<Affine::Term> terms = moving_terms(stage_, index); terms.size() == 1) {
      const auto [axis, step] = terms.front();
      return {stage_.axes[axis].size(), Affine::variable(axis), index.constant(), step};
    }
    // With all of the source, the copy can join the stage that computes that.
    const int64_t first = index.bounds(stage_.axis_ranges()).low;
    Size last = index.constant();
    for (const auto [axis, step] : index.terms()) last += (stage_.axes[axis].size() - 1) * std::max<int64_t>(step, 0);
    return {first == 0 ? max(last + 1, whole) : last - first + 1, index - first, first};
  }

  // Adds the copy's stage, and gives the load that takes the operand's place.
  Expr copied(int64_t real_steps) {
    Stage copy{.name = source_.name + std::string(naming_of(kind_).suffix)};
    Dims shape;
    std::vector<Index> from;
    Load load{.fill = converted(literal(source_.dtype, read_.fill)).as<Literal>()->value};
    for (int d = 0; d < std::ssize(source_.shape); ++d) {
      const Stretch part = stretch(d);
      const Affine position = copy.add_axis(fmt::format("d{}", d), shape.emplace_back(part.size));
      copy.store.indices.emplace_back(position);
      from.emplace_back(position * part.step + part.first);
      load.access.indices.emplace_back(part.read);
    }
    Load element = *state_.dag.load_padded(copy, read_.access.tensor, from, 0).as<Load>();
    if (moves_guards_) {
      element.fill = read_.fill;
      for (const Guard& guard : read_.access.guards) {
        const size_t d = guarded_dimension(stage_, read_.access, guard).value();
        const Guard moved{from[d].affine + (guard.value - read_.access.indices[d].affine).constant(), guard.extent,
                          guard.varying};
        if (std::ranges::count(element.access.guards, moved) == 0) element.access.guards.push_back(moved);
      }
    } else {
      load.access.guards = read_.access.guards;
    }
    if (load.access.guards.empty()) load.fill = {};
    copy.body = converted(Expr({source_.dtype, std::move(element)}));
    if (is_float(source_.dtype) && real_steps < word_.extent) {
      const Expr is_real = compute(Op::Less, {axis_value(Affine::variable(word_.dimension)), axis_value(real_steps)});
      copy.body = select(is_real, copy.body, literal(source_.dtype, 0.0));
    }

    std::vector<int> order = memory_order(source_.strides);
    std::ranges::stable_partition(order, [&](int d) { return d != word_.dimension; });
    load.access.tensor = copy.store.tensor =
        add_temporary(state_, copy.name, copy_type(), shape, dense_steps(shape, order));
    state_.insert_stage(std::move(copy), id_);
    return Expr({copy_type(), std::move(load)});
  }

  State& state_;
  StageId id_;
  OperandRewrite kind_;
  NarrowOperands operands_;
  WordAxis word_;
  Stage stage_;
  const Load& read_;
  const Tensor source_;
  bool moves_guards_;
};

std::optional<WordAxis> word_axis_for(const State& state, StageId id, OperandRewrite kind) {
  const std::optional<NarrowOperands> operands = dot_operands(state, id);
  const std::optional<DType> dtype = operands ? rewritten_type((*operands)[0].dtype(), kind) : std::nullopt;
  return dtype ? word_axis(state.dag, state.stage(id), *operands, kWordBytes / byte_size(*dtype)) : std::nullopt;
}

}  // namespace

step::Rewrite operand_step(StageId stage, OperandRewrite kind) {
  return {stage, std::string(naming_of(kind).algorithm)};
}

std::optional<OperandRewrite> operand_rewrite_named(std::string_view name) {
  const auto* found = std::ranges::find(kNamings, name, &Naming::algorithm);
  return found == kNamings.end() ? std::nullopt : std::optional(found->kind);
}

std::optional<DType> rewritten_type(DType shared, OperandRewrite kind) {
  switch (kind) {
    case OperandRewrite::Align: return is_integer(shared) ? computed_in(shared) : shared;
    case OperandRewrite::Widen: return byte_size(shared) == 1 ? std::optional(DType::Int16) : std::nullopt;
    case OperandRewrite::Resign: break;
  }
  if (shared != DType::Int8 && shared != DType::UInt8) return std::nullopt;
  return shared == DType::Int8 ? DType::UInt8 : DType::Int8;
}

std::optional<NarrowOperands> dot_operands(const State& state, StageId id) {
  const Stage& stage = state.stage(id);
  std::optional<NarrowOperands> operands = narrow_operands(stage);
  if (!operands) return std::nullopt;
  const Affine stored = flat_offset(state.dag.tensor(stage.store.tensor), stage.store);
  const std::vector<Affine::Term> terms = moving_terms(stage, stored);
  const auto innermost =
      std::ranges::min_element(terms, {}, [](const Affine::Term& term) { return std::abs(term.coefficient); });
  const auto suits_vectors = [&](const Expr& operand) {
    const Access& access = operand.as<Load>()->access;
    return std::pair(state.is_constant(access.tensor), !terms.empty() && depends_on(access, innermost->variable));
  };
  if (suits_vectors((*operands)[0]) > suits_vectors((*operands)[1])) std::swap((*operands)[0], (*operands)[1]);
  return operands;
}

bool is_aligned(const State& state, StageId id) {
  const std::optional<WordAxis> word = word_axis_for(state, id, OperandRewrite::Align);
  if (!word) return true;
  const Stage& stage = state.stage(id);
  const Expr shared = dot_operands(state, id).value()[0];
  const Load& load = *shared.as<Load>();
  return word->extent == stage.axes[word->axis].extent && traits_of(shared.dtype()).bits >= 8 &&
         flat_offset(state.dag.tensor(load.access.tensor), load.access).coefficient(word->axis) == 1 &&
         !copies_padding(stage, load, *word);
}

std::vector<std::string> operand_rewrites(const State& state, StageId stage) {
  std::vector<std::string> names;
  for (const Naming& naming : kNamings) {
    if (word_axis_for(state, stage, naming.kind)) names.emplace_back(naming.algorithm);
  }
  return names;
}

std::optional<Refusal> rewrite_operand(State& state, StageId stage, OperandRewrite kind) {
  const std::optional<WordAxis> word = word_axis_for(state, stage, kind);
  if (!word) {
    return refuse("{} is not a product of narrow operands that {} applies to", state.stage(stage).name,
                  naming_of(kind).algorithm);
  }
  OperandRewriter(state, stage, kind, dot_operands(state, stage).value(), *word).run();
  return std::nullopt;
}

}  // namespace tilesmith
