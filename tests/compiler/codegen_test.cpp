// Each operation's compiled form against the reference, and the machine code of the hot loop on each target.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <sstream>

#include "codegen/compile.h"
#include "compiler/harness.h"
#include "compiler/varying_dags.h"
#include "compute/evaluator.h"
#include "compute/varying.h"
#include "loops/lower.h"
#include "search/space.h"

namespace tilesmith::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

TensorData column(DType dtype, const std::vector<double>& values) {
  Bytes bytes(values.size() * byte_size(dtype));
  for (int64_t i = 0; i < std::ssize(values); ++i) write_scalar(dtype, bytes.data(), i, make_scalar(dtype, values[i]));
  return {dtype, {std::ssize(values)}, std::move(bytes)};
}

// A stage for each of many formulas of x[i] and y[i], in vectors of 8 with a partial one at the end.
class Formulas {
 public:
  Formulas(TensorData xs, TensorData ys) : inputs_{std::move(xs), std::move(ys)} {
    for (const TensorData& input : inputs_) dag_.add_tensor({"in", Role::Input, input.dtype(), input.shape()});
    x = dag_.load(TensorId(0), {Affine::variable(0)});
    y = dag_.load(TensorId(1), {Affine::variable(0)});
  }

  void add(std::string_view name, const Expr& body) {
    const StageId id(dag_.stages.size());
    const TensorId result = dag_.add_tensor({"out", Role::Output, body.dtype(), inputs_[0].shape()});
    dag_.stages.push_back({std::string(name), {{"i", inputs_[0].size()}}, {result, {Affine::variable(0)}}, body});
    steps_.insert(steps_.end(), {step::Tile{id, 0, {8}}, step::Mark{id, {0, 1}, LoopKind::Vector}});
  }

  void expect_within(double tolerance) const {
    const std::vector<TensorData> expected = evaluate(dag_, inputs_);
    const std::vector<TensorData> actual = run_schedule(*apply_steps(dag_, steps_), inputs_, Engine::Compiled);
    for (size_t o = 0; o < expected.size(); ++o) {
      for (int64_t i = 0; i < expected[o].size(); ++i) {
        const double want = expected[o].real_at(i);
        const double got = actual[o].real_at(i);
        const bool near = got == want || (std::isnan(got) && std::isnan(want)) ||
                          (std::isfinite(want) && std::abs(got - want) <= tolerance * std::max(1.0, std::abs(want)));
        ASSERT_TRUE(is_float(expected[o].dtype()) ? near : actual[o].integer_at(i) == expected[o].integer_at(i))
            << dag_.stages[o].name << "(" << inputs_[0].real_at(i) << ", " << inputs_[1].real_at(i) << ") in "
            << to_string(x.dtype()) << " is " << got << ", not " << want;
      }
    }
  }

  Expr x, y;

 private:
  std::vector<TensorData> inputs_;
  Dag dag_;
  Steps steps_;
};

TEST(Operations, MatchTheReferenceAtEveryPairOfCorners) {
  const std::vector<double> corners{0,  1,   -1,  2,     -7,        0.5,        -2.5,        31,
                                    64, 200, 3e9, -1e30, kInfinity, -kInfinity, std::nan("")};
  std::vector<double> xs, ys;
  for (const double x : corners) {
    xs.insert(xs.end(), corners.size(), x);
    ys.insert(ys.end(), corners.begin(), corners.end());
  }
  for (const TypeTraits& type : all_types()) {
    const DType dtype = type.dtype;
    Formulas formulas(column(dtype, xs), column(dtype, ys));
    for (const TypeTraits& to : all_types()) formulas.add(to.name, cast(to.dtype, formulas.x));
    const Expr less = compute(Op::Less, {cast(type.computed_in, formulas.y), cast(type.computed_in, formulas.x)});
    formulas.add("select", select(less, formulas.x, formulas.y));
    for (Op op = Op::Neg; op < Op::BitCast; op = static_cast<Op>(static_cast<int>(op) + 1)) {
      std::vector<Expr> operands{formulas.x, formulas.y};
      operands.resize(operand_count(op));
      if (operands.size() < 3 && accepts(op, operands)) formulas.add(to_string(op), compute(op, operands));
    }
    formulas.expect_within(dtype == DType::Float64 ? 1e-15 : 1e-6);
  }
}

TEST(Operations, ThePolynomialsAreWithinAMillionth) {
  std::vector<double> xs, ys;
  for (int step = -10000; step <= 10000; ++step) {
    xs.push_back(std::sinh(step / 1900.0));  // densest near 0, and past where exp overflows
    ys.push_back(std::exp(step / 115.0));    // every normal exponent
  }
  Formulas formulas(column(DType::Float32, xs), column(DType::Float32, ys));
  for (const Op op : {Op::Exp, Op::Tanh, Op::Erf, Op::Log}) formulas.add(to_string(op), compute(op, {formulas.x}));
  formulas.add("log", compute(Op::Log, {formulas.y}));
  formulas.expect_within(1e-6);
}

struct HotLoop {
  int fmas = 0;
  int spills = 0;
  int address_work = 0;  // multiplications and selections of integers
};

// The basic block with the most FMAs on whole vectors.
HotLoop hot_loop(const std::string& assembly, const char* fma, const char* vector) {
  HotLoop best, block;
  std::istringstream lines(assembly);
  for (std::string line; std::getline(lines, line);) {
    const auto has = [&](const char* word) { return line.find(word) != std::string::npos; };
    if (line.starts_with(".LBB") || has("%bb.")) block = {};
    block.fmas += has(fma) && has(vector);
    block.spills += has("Spill") || has("Reload");
    block.address_work += has("imul") || has("cmov");
    if (block.fmas > 0 && block.fmas >= best.fmas) best = block;
  }
  return best;
}

TEST(MachineCode, TheHotMatmulLoopIsFmasWithNoSpillOnEveryTarget) {
  struct Case {
    const char *cpu, *fma, *vector;
    int fewest;
  };
  for (const Case& c : {Case{"haswell", "vfmadd", "%ymm", 10}, Case{"znver3", "vfmadd", "%ymm", 10},
                        Case{"skylake-avx512", "vfmadd", "%zmm", 20}, Case{"znver5", "vfmadd", "%zmm", 20},
                        Case{"neoverse-n1", "fmla", ".4s", 16}, Case{"cortex-a72", "fmla", ".4s", 16}}) {
    const Target target = parse_target(c.cpu);
    const Candidate standard = Space(dag_of("matmul(512,512,512)"), target).default_candidate();
    const HotLoop loop = hot_loop(kernel_assembly(lower(standard.state), target), c.fma, c.vector);
    EXPECT_GE(loop.fmas, c.fewest) << c.cpu;
    EXPECT_EQ(loop.spills, 0) << c.cpu;
  }
}

TEST(MachineCode, ATileThatFillsTheRegistersDoesNotSpill) {
  for (const char* cpu : {"haswell", "skylake-avx512", "icelake-server", "znver5", "neoverse-n1"}) {
    const Target target = parse_target(cpu);
    for (const char* workload : {"matmul(1024,2304,768,const=B)", "matmul(504,384,96,const=B)"}) {
      const Space space(dag_of(workload), target);
      for (const int vectors : {2, 3, 4, 5}) {
        const Candidate widest = *space.realize(read_choices({{"0.unroll1", vectors}, {"0.unroll0", 32}}));
        const HotLoop loop =
            hot_loop(kernel_assembly(lower(widest.state), target), target.isa == Isa::Neon ? "fmla" : "vfmadd", "");
        EXPECT_EQ(loop.spills, 0) << cpu << ' ' << workload << ' ' << vectors;
      }
    }
  }
}

TEST(MachineCode, AddressesAndGuardsStayOutOfTheSumsWhereSizesVary) {
  const Dag open = varying_dag(
      "input X[{3}, {0}, {1}, 128]\nconst W[256, 128, 3, 3]\n"
      "Y[n, h < {0}, w < {1}, f] = sum(c, r, s) pad(X[n, h + r - 1, w + s - 1, c], 0) * W[f, c, r, s]",
      {60, 60, 1, 4});
  const Dag dag = tuned_at(open, SizeValues{16, 48, 1, 1});
  for (const char* cpu : {"haswell", "znver5"}) {
    Target target = parse_target(cpu);
    target.threads = 2;
    const Candidate direct = Space(dag, target, {}, false).default_candidate();
    const std::string assembly = kernel_assembly(*lower(dag, direct.steps), target);
    int sums = 0;
    for (size_t at = 0; (at = assembly.find("# %for.c", at)) != std::string::npos; ++at) {
      const HotLoop loop = hot_loop(assembly.substr(at, assembly.find("\n\tj", at) - at), "vfmadd", "");
      sums += loop.fmas > 0;
      EXPECT_EQ(loop.address_work, 0) << cpu;
    }
    EXPECT_GE(sums, 3) << cpu;  // the interior, the border and a short tile
  }
}

TEST(MachineCode, ATileWithAPartialVectorDoesNotSpill) {
  for (const char* cpu : {"haswell", "skylake-avx512", "neoverse-n1"}) {
    const Target target = parse_target(cpu);
    for (const int extra : {1, 2, target.lanes() / 2, target.lanes() - 1}) {
      const std::string workload = fmt::format("matmul(336,{},128,const=B)", target.lanes() + extra);
      const Candidate standard = Space(dag_of(workload), target).default_candidate();
      const HotLoop loop =
          hot_loop(kernel_assembly(lower(standard.state), target), target.isa == Isa::Neon ? "fmla" : "vfmadd", "");
      EXPECT_GE(loop.fmas, 8) << cpu << ' ' << workload;
      EXPECT_EQ(loop.spills, 0) << cpu << ' ' << workload;
    }
  }
}

}  // namespace
}  // namespace tilesmith::test
