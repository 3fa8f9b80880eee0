// Small programs to build, with their default schedules.
#pragma once

#include <string>
#include <vector>

#include "deploy/export.h"
#include "search/space.h"
#include "support/models.h"

namespace tilesmith::testing {

// Packed and plain weights, a residual, a concatenation, a task that is called twice, and two outputs.
inline Program small_network(const std::string& input_name = "image", float weight_range = 0.2F) {
  ModelBuilder model;
  const auto conv = [&](const std::string& value, int64_t from, int64_t to) {
    const std::string weights = model.weights({to, from, 3, 3}, -weight_range, weight_range);
    return model.node("Relu", {model.node("Conv", {value, weights, model.weights({to})},
                                          {{"pads", std::vector<int64_t>{1, 1, 1, 1}}})});
  };
  const std::string stem = conv(model.input(input_name, {1, 3, 9, 7}), 3, 19);
  const std::string deep = conv(conv(stem, 19, 19), 19, 19);
  const std::string both = model.node("Concat", {model.node("Add", {deep, stem}), stem}, {{"axis", int64_t{1}}});
  const std::string pooled = model.node("Flatten", {model.node("GlobalAveragePool", {both})});
  model.node("Softmax", {model.node("MatMul", {pooled, model.weights({38, 10})})}, {"scores"}, {});
  model.output("scores");
  model.output(deep);
  Program program = extract_program(model.import());
  program.name = "small";
  return program;
}

// With `is_read_later`, the first block's input is added once more at the end.
inline Program residual_blocks(bool is_read_later) {
  ModelBuilder model;
  const auto conv = [&](const std::string& value) {
    return model.node("Conv", {value, model.weights({16, 16, 1, 1})});
  };
  const auto inner = [&](const std::string& value) { return conv(model.node("Relu", {conv(value)})); };
  const std::string stem = conv(model.input("x", {1, 16, 8, 8}));
  std::string value = stem;
  for (int block = 0; block < 3; ++block) value = model.node("Add", {inner(value), value});
  if (is_read_later) value = model.node("Add", {inner(value), stem});
  model.output(model.node("GlobalAveragePool", {value}));
  return extract_program(model.import());
}

// y = x * factors, for four floats.
inline Program scaling(const std::vector<float>& factors, const std::string& input_name = "x") {
  ModelBuilder model;
  model.node("Mul", {model.input(input_name, {4}), model.constant(floats({4}, factors))}, {"y"}, {});
  model.output("y");
  return extract_program(model.import());
}

inline std::vector<Steps> default_steps(const Program& program, const Target& target) {
  std::vector<Steps> schedules;
  for (const Task& task : program.tasks) schedules.push_back(Space(task.dag, target).default_candidate().steps);
  return schedules;
}

inline ExportSummary export_untuned(const Program& program, const std::filesystem::path& folder,
                                    const std::string& name, const BuildOptions& options = {host_target()}) {
  std::vector<ShippedSchedule> schedules;
  for (const Steps& steps : default_steps(program, options.target)) schedules.push_back({steps});
  return export_program(program, schedules, folder, name, options);
}

}  // namespace tilesmith::testing
