#include "records/records.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "codegen/compile.h"
#include "target/target.h"

namespace tilesmith {
namespace {

// Stores and exported records hold these names, so they never change.
constexpr std::array<std::string_view, 7> kStatusNames = {"ok",          "build_error",  "build_timeout", "crash",
                                                          "run_timeout", "wrong_answer", "error"};
constexpr std::array<std::string_view, 8> kOriginNames = {"default", "random",   "mutation", "crossover",
                                                          "descent", "transfer", "manual",   "tvm"};

template <typename Enum, size_t Count>
std::optional<Enum> find_name(const std::array<std::string_view, Count>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

Platform platform_of(const Target& target) { return {target.name(), target.threads, kCodegenRevision}; }

std::string to_text(const Platform& platform) {
  std::string text = platform.target;
  if (platform.threads > 0) text += fmt::format(", {} thread{}", platform.threads, platform.threads == 1 ? "" : "s");
  return platform.from_tvm() ? "TVM " + text : fmt::format("{}, revision {}", text, platform.revision);
}

std::string to_text(const NamedSizes& sizes) {
  std::string text;
  for (const auto& [name, value] : sizes) text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, value);
  return text;
}

double unix_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string_view to_string(TrialStatus status) { return kStatusNames.at(static_cast<size_t>(status)); }
std::string_view to_string(TrialOrigin origin) { return kOriginNames.at(static_cast<size_t>(origin)); }

std::optional<TrialStatus> parse_trial_status(std::string_view name) {
  return find_name<TrialStatus>(kStatusNames, name);
}

std::optional<TrialOrigin> parse_trial_origin(std::string_view name) {
  return find_name<TrialOrigin>(kOriginNames, name);
}

}  // namespace tilesmith
