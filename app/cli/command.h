// The means to declare a command and its options. Only arguments.cpp sees CLI11, which is slow to compile.
#pragma once

#include <fmt/format.h>

#include <charconv>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "arguments.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace tilesmith::cli {

constexpr int64_t kMaxCount = 1'000'000'000;

// Ends the parsing with a usage error.
[[noreturn]] void invalid(const std::string& option, const std::string& fault);

template <typename Number>
Number number_of(const std::string& option, const std::string& text, Number low, Number high) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= low && value <= high) return value;
  invalid(option, fmt::format("'{}' is not a {}number from {} to {}", text, std::is_integral_v<Number> ? "whole " : "",
                              low, high));
}

struct Option {
  CLI::Option* declared;

  void required() const;
  void needs(const Option& other) const;
  void describe(const std::string& help) const;
  void hide() const;
};

// One command's options. They all write into one Arguments.
class Command {
 public:
  Command(CLI::App& app, Arguments& arguments) : app_(app), a_(arguments) {}

  Command add(const std::string& name, const std::string& summary, int (*function)(const Arguments&)) const;
  void group(const std::string& title) const;  // of the options that follow

  // The last value counts.
  Option option(const std::string& name, const std::string& type, const std::string& help,
                const std::function<void(const std::string&)>& take) const;
  Option text(const std::string& name, const std::string& type, const std::string& help, std::string& value) const;
  // Each use adds a value. A positional one takes all that are left.
  Option list(const std::string& name, const std::string& type, const std::string& help, Words& values) const;
  // `take` gets each value of each use, where commas part them.
  void comma_list(const std::string& name, const std::string& type, const std::string& help,
                  const std::function<void(const std::string&)>& take) const;
  void time(const std::string& name, const std::string& help, std::optional<double>& value) const;
  void flag(const std::string& name, const std::string& help, bool& value, bool when_given = true) const;

  template <typename Value, typename Number>
  Option number(const std::string& name, const std::string& help, Value& value, Number low, Number high) const {
    return option(name, std::is_integral_v<Number> ? "N" : "X", help,
                  [=, &value](const std::string& given) { value = number_of(name, given, low, high); });
  }
  template <typename Value>
  void count(const std::string& name, const std::string& help, Value& value, int64_t low = 1) const {
    number(name, help, value, low, kMaxCount);
  }
  template <typename Value>
  void choice(const std::string& name, const std::string& help, Value& value,
              const std::vector<std::pair<std::string, Value>>& choices) const {
    std::string names;
    for (const auto& entry : choices) names += (names.empty() ? "" : "|") + entry.first;
    option(name, names, help, [=, &value](const std::string& given) {
      for (const auto& entry : choices) {
        if (entry.first == given) return void(value = entry.second);
      }
      invalid(name, fmt::format("'{}' is not one of {}", given, names));
    });
  }

  // The options that several commands share. They are in command_list.cpp.
  void common(const std::string& title = "Common options") const;
  void peers() const;
  void model() const;
  Option models() const;
  void bindings() const;
  void at(const std::string& help) const;
  void runners() const;
  void workers() const;
  void inputs(const std::string& help) const;
  void seed(const std::string& help) const;
  void buffers() const;
  void borrow() const;
  void partial() const;
  void view(const std::string& help) const;
  void trial(const std::string& name, const std::string& help) const;

 private:
  CLI::App& app_;
  Arguments& a_;
};

void add_commands(const Command& program, Arguments& arguments);

}  // namespace tilesmith::cli
