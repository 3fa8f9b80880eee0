// Runs a schedule by the loop interpreter and as compiled code, and compares both with the reference evaluator.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "schedule/state.h"

namespace tilesmith::test {

enum class Engine { Interpreter, Compiled };

// A DAG from the workload text form, or from a named workload's call.
Dag dag_of(const std::string& text);

// Small whole numbers, so that sums are exact in any order.
std::vector<TensorData> whole_inputs(const Dag& dag, uint64_t seed);

// Compiled code runs on two threads, with a guard page after each buffer. The DAG's arguments are dense.
std::vector<TensorData> run_schedule(const State& state, const std::vector<TensorData>& inputs, Engine engine);

// `tolerance` is a share of the largest expected value. Sizes that vary are run at their typical values.
testing::AssertionResult computes_the_same(const Dag& dag, const Steps& steps, Engine engine, double tolerance = 0);

}  // namespace tilesmith::test
