#include "tasks/registry.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <set>

#include "compute/dag_json.h"
#include "tasks/named_workloads.h"

namespace tilesmith {
namespace {

constexpr int64_t kMaxArgument = int64_t{1} << 30;

struct ParsedCall {
  WorkloadArguments arguments;
  std::set<std::string> constants;
};

[[noreturn]] void misuse(const NamedWorkload& workload, const std::string& fault) {
  throw UserError(fmt::format("{}; the form is {}, as in {}", fault, workload.signature(), workload.example),
                  UserError::Kind::Usage);
}

void bind_argument(const NamedWorkload& workload, size_t position, std::string_view item, ParsedCall& call) {
  const size_t equals = item.find('=');
  const bool positional = equals == std::string_view::npos;
  const std::string_view value = positional ? item : item.substr(equals + 1);
  if (!positional && item.substr(0, equals) == "const") {
    call.constants.emplace(value);
    return;
  }
  if (positional && position >= workload.parameters.size()) misuse(workload, "there are too many arguments");
  const std::string name(positional ? workload.parameters[position].name : item.substr(0, equals));
  const auto parameter = std::ranges::find(workload.parameters, name, &NamedWorkload::Parameter::name);
  if (parameter == workload.parameters.end()) misuse(workload, fmt::format("there is no parameter '{}'", name));

  if (value.find("..") != std::string_view::npos) {
    misuse(workload, fmt::format("{} is the range '{}', and only a model's sizes can vary", name, value));
  }
  int64_t number = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  if (error != std::errc() || end != value.data() + value.size() || number < parameter->minimum ||
      number > kMaxArgument) {
    misuse(workload,
           fmt::format("{} is '{}', not a whole number from {} to {}", name, value, parameter->minimum, kMaxArgument));
  }
  if (!call.arguments.emplace(name, number).second) misuse(workload, fmt::format("{} is given twice", name));
}

ParsedCall parse_arguments(const NamedWorkload& workload, std::string_view list) {
  ParsedCall call;
  for (size_t position = 0; !list.empty(); ++position) {
    const std::string_view item = list.substr(0, list.find(','));
    bind_argument(workload, position, item, call);
    list.remove_prefix(std::min(item.size() + 1, list.size()));
  }
  for (const auto& parameter : workload.parameters) {
    if (call.arguments.contains(parameter.name)) continue;
    if (!parameter.fallback) misuse(workload, fmt::format("{} is missing", parameter.name));
    call.arguments[parameter.name] = *parameter.fallback;
  }
  return call;
}

// The shortest spelling, so that every way of writing one call gives one name.
std::string canonical_call(const NamedWorkload& workload, const ParsedCall& call) {
  std::vector<std::string> items;
  for (const auto& parameter : workload.parameters) {
    const int64_t value = call.arguments.at(parameter.name);
    if (!parameter.fallback) {
      items.push_back(fmt::to_string(value));
    } else if (value != *parameter.fallback) {
      items.push_back(fmt::format("{}={}", parameter.name, value));
    }
  }
  for (const std::string& name : call.constants) items.push_back("const=" + name);
  return fmt::format("{}({})", workload.name, fmt::join(items, ","));
}

// Drops spaces, except between two words: "5 12" must not become a number.
std::string without_spaces(std::string_view text) {
  const auto is_word = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  std::string result;
  bool gap = false;
  for (const char letter : text) {
    if (std::isspace(static_cast<unsigned char>(letter)) != 0) {
      gap = true;
      continue;
    }
    if (gap && !result.empty() && is_word(result.back()) && is_word(letter)) result += ' ';
    result += letter;
    gap = false;
  }
  return result;
}

}  // namespace

std::string NamedWorkload::signature() const {
  std::vector<std::string> items;
  for (const Parameter& parameter : parameters) {
    items.push_back(parameter.fallback ? fmt::format("{}={}", parameter.name, *parameter.fallback) : parameter.name);
  }
  return fmt::format("{}({})", name, fmt::join(items, ", "));
}

bool is_workload_call(std::string_view text) {
  const size_t open = text.find('(');
  return open != std::string_view::npos && text.find_first_of("/.") == std::string_view::npos;
}

bool is_structural_key(std::string_view text) {
  return text.size() == 32 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

WorkloadRegistry::WorkloadRegistry() : named_(shipped_workloads()) {}

void WorkloadRegistry::add_named(NamedWorkload workload) {
  if (std::ranges::count(named_, workload.name, &NamedWorkload::name) > 0) {
    fail("there is already a workload named {}", workload.name);
  }
  named_.push_back(std::move(workload));
}

std::string WorkloadRegistry::add_extracted(Workload workload) {
  std::string key = structural_key(workload.dag);
  extracted_.emplace(key, std::move(workload));
  return key;
}

Workload WorkloadRegistry::find(std::string_view key) const {
  if (const auto found = extracted_.find(key); found != extracted_.end()) return found->second;
  if (is_structural_key(key)) fail("no task has the key {}", key);

  const std::string text = without_spaces(key);
  const size_t open = text.find('(');
  if (open == std::string::npos || !text.ends_with(')')) {
    throw UserError(fmt::format("'{}' is neither a task's key nor a call such as matmul(512,512,512)", key),
                    UserError::Kind::Usage);
  }
  const auto named = std::ranges::find(named_, text.substr(0, open), &NamedWorkload::name);
  if (named == named_.end()) {
    std::vector<std::string> names;
    for (const NamedWorkload& known : named_) names.push_back(known.name);
    throw UserError(
        fmt::format("there is no workload '{}'; there are {}", text.substr(0, open), fmt::join(names, ", ")),
        UserError::Kind::Usage);
  }

  const ParsedCall call = parse_arguments(*named, std::string_view(text).substr(open + 1, text.size() - open - 2));
  Workload workload = named->build(call.arguments);
  workload.name = canonical_call(*named, call);
  for (const std::string& name : call.constants) mark_constant(workload, name);
  return workload;
}

}  // namespace tilesmith
