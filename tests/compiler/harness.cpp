#include "compiler/harness.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <random>

#include <optional>
#include "codegen/compile.h"
#include "codegen/link.h"
#include "compute/evaluator.h"
#include "compute/printer.h"
#include "compute/varying.h"
#include "loops/interpreter.h"
#include "loops/lower.h"
#include "runner/loaded_kernel.h"
#include "schedule/text.h"
#include "tasks/registry.h"
#include "tasks/workload_text.h"

namespace tilesmith::test {

Dag dag_of(const std::string& text) {
  return text.find('[') == std::string::npos ? WorkloadRegistry().find(text).dag : parse_workload(text, "test").dag;
}

std::vector<TensorData> whole_inputs(const Dag& dag, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<TensorData> inputs;
  for (const TensorId id : dag.arguments()) {
    const Tensor& tensor = dag.tensor(id);
    if (tensor.role == Role::Output) continue;
    Bytes bytes(tensor.span_bytes());
    for (int64_t i = 0; i < element_count(tensor.shape); ++i) {
      write_scalar(tensor.dtype, bytes.data(), i, make_scalar(tensor.dtype, static_cast<double>(random() % 7) - 3));
    }
    inputs.emplace_back(tensor.dtype, tensor.shape, std::move(bytes));
  }
  return inputs;
}

// The result goes over the argument at `overwritten`, if there is one.
static std::vector<TensorData> run_kernel(const Dag& dag, const ir::Kernel& kernel,
                                          const std::vector<TensorData>& inputs, Engine engine,
                                          std::optional<size_t> overwritten = {}) {
  const std::vector<TensorId> arguments = dag.arguments();
  std::vector<GuardedBuffer> buffers;
  for (const TensorId id : arguments) buffers.emplace_back(dag.tensor(id).span_bytes()).poison();
  for (size_t i = 0; i < inputs.size(); ++i) std::ranges::copy(inputs[i].bytes(), buffers[i].data());
  const auto memory_of = [&](size_t i) {
    return buffers[i + 1 == arguments.size() ? overwritten.value_or(i) : i].bytes();
  };

  if (engine == Engine::Interpreter) {
    for (const int64_t bytes : kernel.prepared_bytes) buffers.emplace_back(bytes).poison();
    std::vector<std::span<std::byte>> memory;
    for (size_t i = 0; i < buffers.size(); ++i) memory.push_back(memory_of(i));
    interpret(kernel.prepare, memory);
    for (size_t i = 0; i < arguments.size(); ++i) memory[i] = kernel.run_uses[i] ? memory[i] : std::span<std::byte>();
    interpret(kernel.run, memory);
  } else {
    std::vector<void*> pointers;
    for (size_t i = 0; i < buffers.size(); ++i) pointers.push_back(memory_of(i).data());
    const Target target = host_target();
    ThreadPool pool(2);
    LoadedKernel loaded(pool);
    loaded.load(link_shared_library({compile_kernel(kernel, target, kTrialSymbol)}, {kTrialSymbol}, target), pointers);
    loaded.run();
    EXPECT_FALSE(loaded.underrun());
  }

  std::vector<TensorData> outputs;
  for (size_t i = inputs.size(); i < arguments.size(); ++i) {
    const Tensor& tensor = dag.tensor(arguments[i]);
    EXPECT_FALSE(buffers[i].underrun());
    outputs.emplace_back(tensor.dtype, tensor.shape, to_bytes(memory_of(i)));
  }
  return outputs;
}

std::vector<TensorData> run_schedule(const State& state, const std::vector<TensorData>& inputs, Engine engine) {
  return run_kernel(state.dag, lower(state), inputs, engine);
}

testing::AssertionResult computes_the_same(const Dag& dag, const Steps& steps, Engine engine, double tolerance) {
  const Result<State> state = apply_steps_at_bound(dag, steps);
  if (!state) return testing::AssertionFailure() << state.reason();
  const auto failure = [&](const std::string& what) {
    return testing::AssertionFailure() << fmt::format("{} {}\n{}{}\n{}", what, typical_text(dag), to_text(dag),
                                                      fmt::join(step_lines(*state, steps), "\n"), to_text(*state));
  };
  const std::vector<TensorData> inputs = whole_inputs(dag, steps.size());
  const std::vector<TensorData> expected = evaluate(dag, inputs);
  std::vector<TensorData> actual;
  try {
    const ir::Kernel kernel = lower(*state);
    actual = run_kernel(dag, kernel, inputs, engine);
    for (const size_t position : kernel.overwritable) {
      if (run_kernel(dag, kernel, inputs, engine, position) != actual)
        return failure(fmt::format("the result changes when it overwrites argument {}", position));
    }
  } catch (const InternalError& error) {
    return failure(error.what());
  }
  for (size_t o = 0; o < expected.size(); ++o) {
    double largest = 0;
    for (int64_t i = 0; i < expected[o].size(); ++i) largest = std::max(largest, std::abs(expected[o].real_at(i)));
    for (int64_t i = 0; i < expected[o].size(); ++i) {
      const double want = expected[o].real_at(i);
      const double got = actual[o].real_at(i);
      if (got != want && !(std::abs(got - want) <= tolerance * largest)) {
        return failure(fmt::format("element {} of output {} is {}, not {}", i, o, got, want));
      }
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace tilesmith::test
