// The lines that TVM's auto_scheduler writes:
//   {"i": [[key, target, hardware, ...], [[], steps]], "r": [[seconds, ...], error, total, time], "v": "v0.6"}
#include <fmt/ranges.h>

#include <array>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/hash.h"
#include "records/exchange.h"
#include "records/record_lines.h"
#include "records/rows.h"

namespace tilesmith {
namespace {

using nlohmann::json;

constexpr double kFailedSeconds = 1e10;  // the cost that TVM gives a failed trial

struct StepForm {
  std::string_view code;
  std::string_view name;
  std::array<std::string_view, 5> fields;
};

constexpr StepForm kStepForms[] = {
    {"SP", "split", {"stage", "iterator", "extent", "lengths", "inner_to_outer"}},
    {"FSP", "follow_split", {"stage", "iterator", "source_step", "n_split"}},
    {"FFSP", "follow_fused_split", {"stage", "iterator", "source_steps", "level", "factor_or_nparts"}},
    {"FU", "fuse", {"stage", "iterators"}},
    {"RE", "reorder", {"stage", "order"}},
    {"AN", "annotate", {"stage", "iterator", "kind"}},
    {"PR", "pragma", {"stage", "iterator", "text"}},
    {"SA", "storage_align", {"stage", "iterator", "factor", "offset"}},
    {"CA", "compute_at", {"stage", "target_stage", "target_iterator"}},
    {"CI", "inline", {"stage"}},
    {"CR", "compute_root", {"stage"}},
    {"CHR", "cache_read", {"stage", "scope", "readers"}},
    {"CHW", "cache_write", {"stage", "scope"}},
    {"RF", "rfactor", {"stage", "iterator", "factor_iterator"}},
};

constexpr std::array<std::string_view, 12> kAnnotations = {"none",        "unroll",     "vectorize",   "parallel",
                                                           "vthread",     "blockIdx.x", "threadIdx.x", "blockIdx.y",
                                                           "threadIdx.y", "blockIdx.z", "threadIdx.z", "tensorize"};

struct TvmError {
  TrialStatus status;
  std::string_view reason;
};

constexpr std::array<TvmError, 9> kErrors = {{{TrialStatus::Ok, ""},
                                              {TrialStatus::BuildError, "instantiation error"},
                                              {TrialStatus::BuildError, "host compile error"},
                                              {TrialStatus::BuildError, "device compile error"},
                                              {TrialStatus::Crash, "runtime error"},
                                              {TrialStatus::WrongAnswer, "wrong answer"},
                                              {TrialStatus::BuildTimeout, "build timeout"},
                                              {TrialStatus::RunTimeout, "run timeout"},
                                              {TrialStatus::Error, "unknown error"}}};

bool is_position(const json& value, size_t count) { return value.is_number_unsigned() && value.get<size_t>() < count; }

// A step that a fork of TVM added is shown as it stands.
std::string step_line(const json& step) {
  const std::string code = step.at(0);
  const auto form = std::ranges::find(kStepForms, code, &StepForm::code);
  if (form == std::end(kStepForms)) return json_line(step);
  std::string line(form->name);
  for (size_t field = 0; field < form->fields.size() && !form->fields[field].empty(); ++field) {
    if (field + 1 >= step.size()) fail("a {} step lacks its {}", code, form->fields[field]);
    const json& value = step[field + 1];
    const bool named = form->fields[field] == "kind" && is_position(value, kAnnotations.size());
    line += fmt::format(" {} {}", form->fields[field], named ? std::string(kAnnotations[value]) : json_line(value));
  }
  return line;
}

std::string argument_text(const json& argument) {
  if (argument.is_string()) return argument;
  if (!argument.is_array()) return json_line(argument);
  std::vector<std::string> sizes;
  for (const json& size : argument) sizes.push_back(json_line(size));
  return fmt::format("{}", fmt::join(sizes, "x"));
}

// A key is JSON inside a string: a function's name or a DAG's hash, then arguments or shapes.
std::string task_name(const std::string& key) {
  constexpr size_t kHashDigits = 32;
  if (!json::accept(key)) fail("the workload key is not a JSON list inside a string");
  const json parts = parse_shallow(key);
  if (!parts.is_array() || parts.empty() || !parts[0].is_string()) fail("the workload key names no function");
  std::string function = parts[0];
  if (function.size() == kHashDigits && function.find_first_not_of("0123456789abcdef") == std::string::npos) {
    function.resize(8);
  }
  std::vector<std::string> arguments;
  for (size_t i = 1; i < parts.size(); ++i) arguments.push_back(argument_text(parts[i]));
  return fmt::format("{}({})", function, fmt::join(arguments, ", "));
}

Platform platform_in(const json& task) {
  std::string target = task.at(1);
  target.erase(target.find_last_not_of(' ') + 1);
  if (target.empty()) fail("the target is empty");
  const bool has_cores = task.size() > 2 && is_position(task[2].at(0), 1 << 20);  // a GPU has -1
  return {target, has_cores ? task[2][0].get<int>() : 0, Platform::kTvmRevision};
}

void read_result(const json& result, Trial& trial) {
  if (!result.at(1).is_number_integer()) fail("the error code {:.40} is not a whole number", json_line(result[1]));
  const TvmError& error = is_position(result[1], kErrors.size()) ? kErrors[result[1]] : kErrors.back();
  trial.status = error.status;
  trial.reason = error.reason;
  trial.created = result.at(3);
  const std::vector<double> costs = result.at(0);
  if (trial.status != TrialStatus::Ok) return;
  if (costs.empty()) fail("a good trial has no time");
  for (const double seconds : costs) {
    if (!(seconds > 0 && seconds < kFailedSeconds)) fail("a good trial cannot take {} s", seconds);
    trial.samples_ms.push_back(seconds * 1e3);
  }
  // TVM ranks by the mean.
  trial.ms = std::reduce(trial.samples_ms.begin(), trial.samples_ms.end()) / static_cast<double>(costs.size());
}

}  // namespace

std::vector<std::string> tvm_step_lines(const Trial& trial) {
  const json steps = json::parse(trial.steps);
  if (!steps.is_array()) fail("the steps are not a list");
  std::vector<std::string> lines;
  for (const json& step : steps) lines.push_back(step_line(step));
  return lines;
}

Record parse_tvm_record(const json& line) {
  const json& task = line.at("i").at(0);
  Record record;
  Trial& trial = record.trial;
  trial.uid = digest(json_line(line));
  trial.task = task.at(0);
  trial.platform = platform_in(task);
  trial.origin = TrialOrigin::Tvm;
  trial.steps = json_line(line["i"].at(1).at(1));
  tvm_step_lines(trial);  // which throws if they are malformed
  read_result(line.at("r"), trial);
  trial.details = json_line({{"task", task}, {"result", line["r"]}, {"version", line.value("v", json())}});
  record.task_name = task_name(trial.task);
  return record;
}

}  // namespace tilesmith
