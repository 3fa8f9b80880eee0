// What there is to say of a model that has quantised or half-precision parts.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "target/target.h"
#include "tasks/program.h"

namespace tilesmith {

struct DotProduct;
struct Graph;

// One of Program::fallbacks, with its names.
struct FloatFallback {
  std::string node;  // its name, or else its first output's
  std::string op;
  std::string reason;
  std::string task;  // the key of the task with the most work among those that compute it, if any does
};

// `graph` is the one that the program came from, or null for a workload.
std::vector<FloatFallback> float_fallbacks(const Program& program, const Graph* graph);
// "The Conv node 'stem' has quantised operands, but multiplies in float32: its weights are not constant."
std::string to_text(const FloatFallback& fallback);
// A list of {"node", "op", "reason", "task"}
nlohmann::ordered_json to_json(const std::vector<FloatFallback>& fallbacks);

// The target's best instruction for a product of narrow operands. Null for any other stage, or if it has none.
const DotProduct* dot_product_for(const Stage& stage, const Target& target);
std::string instructions_text(const DotProduct& dot);  // "vpdpbusd", "vpmaddwd + vpaddd"

// Whether other runtimes sum 8-bit products on this CPU with an instruction that can saturate.
bool peers_may_saturate(const Target& cpu);
// Likewise, and whether the program has such products.
bool peers_may_saturate(const Program& program, const Target& cpu = host_target());
constexpr std::string_view kExactSums =
    "Our integer sums are exact. This CPU has no VNNI, so another runtime's may saturate, which is faster and can "
    "change its outputs.";

bool has_int8_tasks(const Program& program);
// For such a program's outputs, where they differ from another runtime's.
constexpr std::string_view kTiesSpread =
    "That is usual for a quantised model: a value near a tie can round either way, and later layers spread it. A check "
    "against that runtime judges each layer.";

}  // namespace tilesmith
