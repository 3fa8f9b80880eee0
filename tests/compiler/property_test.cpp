// Every schedule that is accepted computes what the reference evaluator computes, and no access leaves its buffer.
#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <ranges>
#include <set>

#include "compiler/harness.h"
#include "compiler/varying_dags.h"
#include "compute/evaluator.h"
#include "compute/varying.h"
#include "schedule/operand_rewrites.h"
#include "schedule/steps_json.h"
#include "schedule/text.h"
#include "schedule/winograd.h"
#include "search/space.h"
#include "target/features.h"

namespace tilesmith::test {
namespace {

struct Family {
  const char* name;
  const char* text;  // {0} to {3} are extents
  double tolerance = 0;
  std::vector<const char*> algorithms = {};  // that its random schedules start with, since blind steps seldom find them
};

const Family kFamilies[] = {
    {"matmul", "input A[{0}, {1}]\ninput B[{1}, {2}]\nC[i, j] = sum(k) A[i, k] * B[k, j]"},
    {"dense_with_epilogue",
     "input A[{0}, {1}]\nconst B[{2}, {1}]\nconst b[{2}]\ninput R[{2}, {0}]\nC[i, j] = sum(k) A[i, k] * B[j, k]\n"
     "D[i, j] = C[i, j] + b[j]\nE[j, i] = max(D[i, j] + R[j, i], 0)"},
    {"convolution", "conv2d(1,{0},{1},{3},{2},3,pad=1,const=W)", 1e-4},
    {"wide_convolution", "conv2d(2,{3},{0},9,17,3,pad=2,const=W)", 1e-4},
    {"convolution_3d", "conv3d(1,{3},5,{0},8,9,3,pad=1,const=W)", 1e-3},
    {"strided_convolution", "conv2d(1,{0},{1},2,{2},5,stride=2,pad=3)"},
    {"grouped_convolution", "group_conv2d(1,{3},{0},16,24,2,3,pad=1,const=W)", 1e-4},
    {"depthwise", "depthwise_conv2d(1,{0},{1},{2},3,pad=1,const=W)", 1e-4},
    {"transposed_convolution", "conv2d_transpose(1,{3},{0},9,{1},4,stride=2,pad=1,const=W)", 1e-4},
    {"pointwise_depthwise_pointwise",
     "input X[{0}, {1}, {3}]\nconst P[{3}, {2}]\nconst W[3, 3, {2}]\nconst Q[{2}, 9]\n"
     "E[h, w, f] = sum(c) X[h, w, c] * P[c, f]\nR[h, w, f] = max(E[h, w, f], 0)\n"
     "D[h < {0}, w < {1}, f] = sum(r, s) pad(R[h + r - 1, w + s - 1, f], 0) * W[r, s, f]\n"
     "Y[h, w, g] = sum(f) D[h, w, f] * Q[f, g]",
     1e-4},
    {"pooling",
     "input X[{0}, {1}, {2}]\nS[h, w, c] = X[h, w, c] * 2 + 1\n"
     "Y[h < {3}, w < {1}, c] = max(r < 3, s < 2) pad(S[2 * h + r - 1, w - s, c], -inf)"},
    {"normalised_rows",
     "input X[{0}, {1}, {2}]\nM[b, i] = max(j) X[b, i, j]\nD[b, i, j] = X[b, i, j] - M[b, i]\n"
     "S[b, i] = sum(j) D[b, i, j] * D[b, i, j]\nY[b, i, j] = D[b, i, j] * S[b, i]"},
    {"attention",
     "input Q[{0}, {3}, {1}]\ninput K[{2}, {3}, {1}]\ninput V[{2}, {3}, {1}]\n"
     "S[h, i, j] = sum(d) Q[i, h, d] * K[j, h, d]\nM[h, i] = min(j) S[h, i, j]\nP[h, i, j] = S[h, i, j] - M[h, i]\n"
     "O[i, h, d] = sum(j) P[h, i, j] * V[j, h, d]"},
    {"whole_sum", "input X[{0}, {1}, 48]\nS[z < 1] = sum(i, j, k) X[i, j, k]\nY[z] = int32(S[z])"},
    {"lookup",
     "input X[{0}, {1}]\ninput int64 I[{2}]\ninput bool B[{1}]\nG[i, j] = X[I[i] + 2, j]\n"
     "Y[j, i] = select(B[j], G[i, j], float32(i - j))\nZ[j, i] = X[0, I[i] * 3] < X[0, j]"},
    {"constant_chain",
     "input X[{0}, {1}]\nconst W[{1}, {2}]\nN[j] = sum(k) W[k, j]\nV[k, j] = W[k, j] * N[j]\n"
     "Y[i, j] = sum(k) X[i, k] * V[k, j]\nZ[i, j] = Y[i, j] + N[j]"},
    {"doubles",
     "input float64 A[{0}, {1}]\nconst float64 B[{1}, {2}]\n"
     "C[i < {0}, j] = sum(k) pad(A[i - 1, k], 16777217) * B[k, j]\nY[j, i] = int64(C[i, j] + 0.5)\nM[i] = max(j) C[i, "
     "j]"},
    {"storage_types",
     "input float16 A[{0}, {1}]\nconst bfloat16 B[{1}, {2}]\nC[i, j] = sum(k) float32(A[i, k]) * float32(B[k, j])\n"
     "H[i, j] = bfloat16(C[i, j] * 67 + 1)\nY[j < {2}, i] = float16(float32(pad(H[i, j + 1], 2)) * 129)"},
    {"four_and_eight_bits",
     "input int4 A[{0}, {1}]\nconst float8_e4m3fn B[{1}, {2}]\nC[i, j] = sum(k) float32(A[i, k]) * float32(B[k, j])\n"
     "H[i, j] = float8_e5m2(C[i, j])\nY[j < {2}, i] = uint4(int32(pad(H[i, j + 1], 2)))"},
    {"unsigned_and_short",
     "input int16 A[{0}, {1}]\ninput uint16 B[{1}, {2}]\nS[i, j] = sum(k) uint32(A[i, k]) * uint32(B[k, j])\n"
     "M[i] = max(k) uint64(A[i, k])\nY[i, j] = uint16(M[i] / 7 + uint64(S[i, j] / 3))"},
    {"bytes_with_epilogue",
     "input uint8 A[{0}, {1}]\nconst int8 B[{1}, {2}]\nconst int32 b[{2}]\n"
     "C[i, j] = sum(k) int32(A[i, k]) * int32(B[k, j])\nY[i, j] = float32(C[i, j] - b[j]) * 0.25"},
    {"bytes_with_padding",
     "input int8 X[{3}, {0}, {1}]\nconst int8 W[{2}, {3}, 3, 2]\n"
     "Y[h < {0}, w < {1}, f] = sum(c, r, s) int32(pad(X[c, h + r - 1, w + s], -7)) * int32(W[f, c, r, s])"},
    {"bytes_for_winograd",
     "input uint8 X[{0}, 9, 10]\nconst int8 W[{2}, 10, 3, 3]\n"
     "Y[h < {0}, w < 9, f] = sum(r, s, c) int32(pad(X[h + r - 1, w + s - 1, c], 131)) * int32(W[f, c, r, s])"},
    {"bytes_with_zeros_around",
     "input uint8 X[{0}, {1}]\nconst int8 W[{2}, 3, {1}]\n"
     "Y[w < {0}, f] = sum(s, c) int32(pad(X[2 * w + s - 1, c], 0)) * int32(W[f, s, c])"},
    {"bytes_of_two_inputs",
     "input uint8 Q[{3}, 9, {0}]\ninput uint8 K[{3}, {1}, {0}]\ninput int8 V[{3}, {1}, {2}]\n"
     "S[h, i, j] = sum(d) int32(Q[h, i, d]) * int32(K[h, j, d])\nP[h, i, j] = uint8(S[h, i, j])\n"
     "O[h, i, d] = sum(j) int32(P[h, i, j]) * int32(V[h, j, d])"},
    {"bfloat16_product",
     "input bfloat16 X[{0}, {1}]\nconst bfloat16 W[{2}, 3, {1}]\n"
     "Y[w < {0}, f] = sum(s, c) float32(pad(X[w + s - 1, c], 0)) * float32(W[f, s, c])"},
    {"fewer_products",
     "input X[{3}, {0}, 10]\nconst W[10, 6]\ninput R[{3}, {0}, 6]\nC[b, i, j] = sum(k) X[b, i, k] * W[k, j]\n"
     "Y[b, i, j] = max(C[b, i, j] + R[b, i, j], 0)",
     0,
     {"strassen", "winograd_pairs"}},
    {"paired_window", "conv2d(1,{0},{1},7,{2},3,pad=1,const=W)", 1e-4, {"winograd_pairs"}},
    {"large_tiles", "conv2d(1,{0},{1},8,9,3,pad=1,const=W)", 1e-3, {"winograd_6x5"}},
    {"short_strided_window", "conv2d(1,{0},{1},8,9,3,stride=2,pad=2,const=W)", 1e-4, {"winograd_split_2x4"}},
    {"long_strided_window", "conv2d(1,{0},{1},3,9,5,stride=2,pad=3,const=W)", 1e-4, {"winograd_split_4"}},
    {"dilated_window", "conv1d({3},{0},9,10,3,pad=3,dilation=3,const=W)", 1e-4, {"winograd_split_4"}},
    {"long_window", "conv1d(1,{0},8,9,7,pad=3,const=W)", 1e-4, {"winograd_split_3"}},
    {"narrow_groups", "group_conv2d(1,{3},{0},20,20,5,3,pad=1,const=W)", 1e-4, {"across_groups"}},
    {"few_filters", "conv2d({3},5,{0},{1},3,3,pad=1,const=W)", 1e-4, {"planar"}},
    {"residual_window",
     "input X[{0}, {1}, 9]\nconst W[3, 3, 9, 10]\ninput R[{0}, {1}, 10]\n"
     "C[h < {0}, w < {1}, f] = sum(r, s, c) pad(X[h + r - 1, w + s - 1, c], 0) * W[r, s, c, f]\n"
     "Y[h, w, f] = max(C[h, w, f] + R[h, w, f], 0)",
     1e-4,
     {"winograd_2x4", "weights_in_each_run"}},
    {"softmax_attention",
     "input Q[{0}, {3}, 12]\ninput K[{2}, {3}, 12]\ninput V[{2}, {3}, {1}]\n"
     "S[h, i, j] = sum(d) Q[i, h, d] * K[j, h, d]\nM[h, i] = max(j) S[h, i, j]\nE[h, i, j] = exp(S[h, i, j] - M[h, "
     "i])\n"
     "T[h, i] = sum(j) E[h, i, j]\nP[h, i, j] = E[h, i, j] * T[h, i]\nO[i, h, d] = sum(j) P[h, i, j] * V[j, h, d]",
     1e-5,
     {"normalise_last"}},
    {"sparse", "sparse_dense({0},32,{2},percent=40)"},
};

constexpr uint64_t kSeeds = 16;  // for each family

void PrintTo(const Family& family, std::ostream* out) { *out << family.name; }

class Random {
 public:
  explicit Random(uint64_t seed) : engine(seed) {}
  int below(size_t count) { return static_cast<int>(engine() % count); }
  bool one_in(int count) { return below(count) == 0; }
  template <typename T>
  T of(const std::vector<T>& options) {
    return options[below(options.size())];
  }

  std::mt19937_64 engine;
};

Dag random_dag(const Family& family, Random& random) {
  const std::vector<int> extents{1, 2, 3, 5, 7, 8, 9, 13, 15, 16, 17};
  const int a = random.of(extents), b = random.of(extents), c = random.of(extents), d = 1 + random.below(5);
  return dag_of(fmt::format(fmt::runtime(family.text), a, b, c, d));
}

// Proposes steps blindly, and keeps those that leave the state legal.
class StepMaker {
 public:
  StepMaker(const Dag& dag, Random& random) : state_(*apply_steps_at_bound(dag, {})), random_(random) {}

  Steps run(const Family& family) {
    for (const char* algorithm : family.algorithms) {
      if (random_.one_in(4)) continue;
      for (const StageId id : std::vector(state_.order)) propose({rewrite_named(id, algorithm)});
    }
    for (int tries = random_.below(8); tries > 0; --tries) change_dag(random_.of(state_.order));
    const std::vector<StageId> order = state_.order;
    for (auto id = order.rbegin(); id != order.rend(); ++id) arrange(*id, {order.rbegin(), id});
    return steps_;
  }

 private:
  void propose(const Steps& steps) {
    State next = state_;
    if (std::ranges::any_of(steps, [&](const Step& step) { return apply_step(next, step).has_value(); })) return;
    if (check_legal(next)) return;
    state_ = std::move(next);
    steps_.insert(steps_.end(), steps.begin(), steps.end());
  }

  int any_axis(StageId id) { return random_.below(state_.stage(id).axes.size()); }
  LoopRef any_loop(StageId id) { return random_.of(state_.nest(id).loops).ref; }
  TensorId any_read(StageId id) {
    const std::vector<const Load*> loads = state_.stage(id).loads();
    return loads.empty() ? TensorId(0) : random_.of(loads)->access.tensor;
  }

  // Few counts divide these extents, so one of them is the whole extent.
  void split_reduction(StageId id) {
    const int axis = std::max(any_axis(id), any_axis(id));  // reductions come last
    propose({step::SplitReduction{id, axis, random_.of<int64_t>({2, 3, 4, state_.stage(id).axes[axis].extent})}});
  }

  void change_dag(StageId id) {
    if (narrow_operands(state_.stage(id)) && random_.one_in(2)) {
      return propose({operand_step(id, static_cast<OperandRewrite>(random_.below(3)))});
    }
    switch (random_.below(5)) {
      case 0: return propose({step::Inline{id, any_read(id)}});
      case 1: return split_reduction(id);
      case 2: return propose({winograd_step(id, {random_.of<std::vector<int64_t>>({{3}, {2, 2}, {4, 3}, {2, 4, 2}})})});
      default: return propose({step::Inline{id}});
    }
  }

  void arrange(StageId id, const std::vector<StageId>& later) {
    for (int tries = later.empty() ? 0 : random_.below(8); tries > 0; --tries) {
      const StageId consumer = random_.of(later);
      propose({step::ComputeAt{id, consumer, any_loop(consumer), {tries % 2 == 0, int64_t{256} * (tries % 3)}}});
    }
    for (int tries = random_.below(6); tries > 0; --tries) propose({step::Fuse{id, any_axis(id), any_axis(id)}});
    const Steps dot = narrow_operands(state_.stage(id)) ? tile_for_dot(id) : Steps();
    for (int tries = random_.below(5); tries > 0; --tries) {
      std::vector<int64_t> sizes(1 + random_.below(3));
      for (int64_t& size : sizes) size = random_.of<int>({1, 2, 2, 3, 4, 7, 8, 16});
      propose({step::Tile{id, any_axis(id), sizes}});
    }
    shuffle_loops(id);
    if (!dot.empty()) mark_dot(id, dot);
    int64_t copies = 1;
    for (const std::vector<Loop> loops = state_.nest(id).loops; const Loop& loop : std::views::reverse(loops)) {
      if (loop.in_registers()) continue;
      const bool vector = loop.ref == loops.back().ref && !random_.one_in(4);
      if (!vector && (random_.one_in(3) || (copies *= loop.count) > 12)) continue;
      propose({step::Mark{id, loop.ref, vector ? LoopKind::Vector : LoopKind::Unrolled}});
    }
    for (int p = 0, count = random_.below(3); p < count; ++p) {
      propose({step::Mark{id, state_.nest(id).loops[p % state_.nest(id).loops.size()].ref, LoopKind::Parallel}});
    }
    for (int tries = random_.below(4); tries > 0; --tries) {
      propose({step::Pack{id, any_read(id), random_.one_in(2) ? std::optional(any_loop(id)) : std::nullopt}});
      propose({step::Pack{.stage = id, .tensor = any_read(id), .shared = true}});
      const step::Prefetch packed{id, any_read(id), any_loop(id), 1};
      propose({packed});
      propose({step::Prefetch{id, packed.tensor, packed.loop, tries, PrefetchKind::Rows}});
      propose({step::Prefetch{id, state_.stage(id).store.tensor, {}, 1, PrefetchKind::Results}});
    }
  }

  // Blind steps would hardly ever give the two loops that a dot product needs. This gives their marks.
  Steps tile_for_dot(StageId id) {
    std::array<std::vector<int>, 2> axes;
    for (int axis = 0; const Axis& own : state_.stage(id).axes) axes[own.reduction ? 1 : 0].push_back(axis++);
    const LoopRef vector{random_.one_in(3) ? random_.of(axes[0]) : axes[0].back(), 2};
    const LoopRef steps{random_.of(axes[1]), 2};
    propose({step::Tile{id, vector.axis, {1 + random_.below(2), random_.of<int>({3, 4, 8, 16})}},
             step::Tile{id, steps.axis, {1 + random_.below(2), random_.of<int>({2, 4})}}});
    return {step::Mark{id, vector, LoopKind::Vector}, step::Mark{id, steps, LoopKind::Dot}};
  }

  void mark_dot(StageId id, Steps marks) {
    std::vector<LoopRef> order;
    for (const Loop& loop : state_.nest(id).loops) order.push_back(loop.ref);
    for (const Step& mark : marks) {
      std::erase(order, std::get<step::Mark>(mark).loop);
      order.push_back(std::get<step::Mark>(mark).loop);
    }
    marks.insert(marks.begin(), step::Reorder{id, order});
    propose(marks);
    if (!random_.one_in(3)) propose({step::Pack{id, dot_operands(state_, id).value()[1].as<Load>()->access.tensor}});
  }

  // Any order in which each axis's levels descend.
  void shuffle_loops(StageId id) {
    std::vector<LoopRef> order;
    for (const Loop& loop : state_.nest(id).loops) order.push_back(loop.ref);
    for (size_t p = order.size(); p > 1; --p) std::swap(order[p - 1], order[random_.below(p)]);
    std::vector<int> levels(state_.stage(id).axes.size());
    for (LoopRef& loop : order) loop.level = levels[loop.axis]++;
    propose({step::Reorder{id, order}});
  }

  State state_;
  Steps steps_;
  Random& random_;
};

class Property : public testing::TestWithParam<Family> {
 protected:
  // --gtest_repeat tries further seeds.
  uint64_t first_seed() {
    static std::map<std::string, uint64_t> runs;
    return 1000 * runs[testing::UnitTest::GetInstance()->current_test_info()->name()]++;
  }
};

TEST_P(Property, RandomStepsKeepTheResult) {
  for (uint64_t first = first_seed(), seed = first; seed < first + kSeeds; ++seed) {
    Random random(seed);
    const Dag dag = random_dag(GetParam(), random);
    const Steps steps = StepMaker(dag, random).run(GetParam());
    ASSERT_TRUE(computes_the_same(dag, steps, Engine::Interpreter, GetParam().tolerance)) << "seed " << seed;
    if (seed % 4 == 0)
      ASSERT_TRUE(computes_the_same(dag, steps, Engine::Compiled, GetParam().tolerance)) << "seed " << seed;
  }
}

// That property would also hold if no step were ever accepted. These are its schedules.
TEST(RandomSteps, EveryKindIsAcceptedOften) {
  std::map<std::string, int> schedules_with;
  for (const Family& family : kFamilies) {
    size_t accepted = 0;
    for (uint64_t seed = 0; seed < kSeeds; ++seed) {
      Random random(seed);
      const Dag dag = random_dag(family, random);
      std::set<std::string> kinds;
      for (const Step& step : StepMaker(dag, random).run(family)) {
        ++accepted;
        kinds.emplace(step_name(step));
        if (const auto* mark = std::get_if<step::Mark>(&step)) kinds.emplace(to_string(mark->kind));
        if (const auto* rewrite = std::get_if<step::Rewrite>(&step)) kinds.emplace(family.name + rewrite->algorithm);
        if (const auto* pack = std::get_if<step::Pack>(&step); pack != nullptr && pack->shared) kinds.emplace("shared");
      }
      for (const std::string& kind : kinds) ++schedules_with[kind];
    }
    EXPECT_GE(accepted, 3 * kSeeds) << family.name;
    for (const std::string algorithm : family.algorithms) {
      EXPECT_GE(schedules_with[family.name + algorithm], 4) << family.name << " " << algorithm;
    }
  }
  for (const char* kind : {"rewrite", "inline", "fuse", "split_reduction", "tile", "reorder", "mark", "parallel",
                           "unrolled", "vector", "dot", "compute_at", "pack", "shared", "prefetch"}) {
    EXPECT_GE(schedules_with[kind], 12) << kind;
  }
}

// Schedules for 4 and 16 lanes run on any host, since LLVM splits and widens vectors.
Target random_target(uint64_t seed, Random& random) {
  const int64_t cache = random.one_in(2) ? 1 << 10 : 1 << 15;  // small caches bring out the rules for large tensors
  const auto isa = static_cast<Isa>(seed % 3);
  return {isa, "generic", cache, 8 * cache, 64 * cache, 2, isa == Isa::Avx2 ? CpuFeatures() : possible_features(isa)};
}

TEST_P(Property, TheRulesKeepTheResultOnEveryTarget) {
  for (uint64_t first = first_seed(), seed = first; seed < first + 3; ++seed) {
    Random random(seed);
    const Dag dag = random_dag(GetParam(), random);
    const Space space(dag, random_target(seed, random));
    const Result<Candidate> preferred = space.realize({});
    ASSERT_TRUE(preferred) << preferred.reason();
    const Result<Candidate> sampled = space.sample(random.engine);
    ASSERT_TRUE(sampled) << sampled.reason();
    const Result<Candidate> mutated = space.mutate(sampled->choices, random.engine);
    ASSERT_TRUE(mutated) << mutated.reason();
    EXPECT_EQ(space.realize(mutated->choices)->steps, mutated->steps);
    for (const Candidate* candidate : {&*preferred, &*sampled, &*mutated}) {
      ASSERT_TRUE(computes_the_same(dag, candidate->steps, Engine::Interpreter, GetParam().tolerance))
          << "seed " << seed;
    }
    ASSERT_TRUE(computes_the_same(dag, sampled->steps, Engine::Compiled, GetParam().tolerance)) << "seed " << seed;
  }
}

// One of a family's DAGs, in which every extent that no constant has varies.
class VaryingCase {
 public:
  VaryingCase(const Family& family, Random& random) : family_(family), random_(random) {
    for (size_t slot = 0; slot < highs_.size(); ++slot) {
      highs_[slot] = slot < 3 ? random.of<int64_t>({2, 7, 16, 17, 19}) : 2 + random.below(3);
    }
    dag = tuned_at(varying_dag(family.text, highs_), any_sizes());
  }

  // At both ends of the ranges, and between them.
  testing::AssertionResult keeps_the_result(const Steps& steps, bool also_compiled) {
    for (const SizeValues& sizes : {SizeValues(highs_.size(), 1), highs_, any_sizes(), any_sizes()}) {
      testing::AssertionResult result =
          computes_the_same(tuned_at(dag, sizes), steps, Engine::Interpreter, family_.tolerance);
      if (!result) return result;
    }
    if (!also_compiled) return testing::AssertionSuccess();
    return computes_the_same(tuned_at(dag, any_sizes()), steps, Engine::Compiled, family_.tolerance);
  }

  // The family's text with the typical sizes written into it.
  Dag as_written() const {
    SizeValues sizes = highs_;
    for (const SizeVariable& variable : size_variables(dag)) sizes[variable.number] = variable.typical;
    return dag_of(fmt::format(fmt::runtime(family_.text), sizes[0], sizes[1], sizes[2], sizes[3]));
  }

  Dag dag;

 private:
  SizeValues any_sizes() {
    SizeValues sizes;
    for (const int64_t high : highs_) sizes.push_back(1 + random_.below(high));
    return sizes;
  }

  const Family& family_;
  Random& random_;
  SizeValues highs_ = SizeValues(4);
};

TEST_P(Property, RandomStepsKeepTheResultAtEverySize) {
  for (uint64_t first = first_seed(), seed = first; seed < first + 4; ++seed) {
    Random random(seed);
    VaryingCase varying(GetParam(), random);
    ASSERT_TRUE(varies(varying.dag));
    ASSERT_FALSE(verify(varying.dag));
    const std::vector<TensorData> inputs = whole_inputs(varying.dag, seed);
    ASSERT_TRUE(evaluate(varying.dag, inputs) == evaluate(varying.as_written(), inputs)) << "seed " << seed;
    ASSERT_TRUE(varying.keeps_the_result(StepMaker(varying.dag, random).run(GetParam()), seed % 2 == 0))
        << "seed " << seed;
  }
}

TEST_P(Property, TheRulesKeepTheResultAtEverySize) {
  for (uint64_t first = first_seed(), seed = first; seed < first + 3; ++seed) {
    Random random(seed);
    VaryingCase varying(GetParam(), random);
    const bool shares = random.one_in(2);
    for (Tensor& tensor : varying.dag.tensors) tensor.shared = shares && tensor.role == Role::Constant;
    const Space space(varying.dag, random_target(seed, random));
    const Result<Candidate> preferred = space.realize({});
    ASSERT_TRUE(preferred) << preferred.reason();
    const Result<Candidate> sampled = space.sample(random.engine);
    ASSERT_TRUE(sampled) << sampled.reason();
    ASSERT_TRUE(varying.keeps_the_result(seed % 2 == 0 ? sampled->steps : preferred->steps, seed == first))
        << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Schedules, Property, testing::ValuesIn(kFamilies),
                         [](const auto& family) { return family.param.name; });

}  // namespace
}  // namespace tilesmith::test
