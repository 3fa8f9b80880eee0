#include "arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <map>

#include "base/duration.h"
#include "base/error.h"
#include "command.h"

namespace tilesmith::cli {
namespace {

using CLI::App;

// A command's options take effect after those of the program, wherever they stand.
void list_given(const App& command, std::vector<GivenOption>& given) {
  std::map<const CLI::Option*, size_t> uses;
  for (const CLI::Option* option : command.parse_order()) {
    const size_t use = uses[option]++;
    if (!option->nonpositional() || option->get_expected_min() == 0 || use >= option->results().size()) continue;
    const bool takes_one = option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeLast;
    given.push_back({"--" + option->get_lnames().front(), option->results()[use], takes_one});
  }
  for (const App* inner : command.get_subcommands()) list_given(*inner, given);
}

[[noreturn]] void misuse(const App& program, std::string fault) {
  const App* command = &program;
  std::string path = program.get_name();
  while (!command->get_subcommands().empty()) {
    command = command->get_subcommands().front();
    path += " " + command->get_name();
  }
  std::string names;
  for (const App* other : command->get_subcommands({})) names += (names.empty() ? "" : ", ") + other->get_name();
  const Words unknown = program.remaining(true);
  if (!unknown.empty())
    fault = fmt::format("'{}' is not {}", unknown.front(), names.empty() ? "expected" : "a command");
  if (!names.empty()) fault += "; the commands are " + names;
  throw UserError(fmt::format("{}\nSee '{} --help'.", fault, path), UserError::Kind::Usage);
}

}  // namespace

void invalid(const std::string& option, const std::string& fault) { throw CLI::ValidationError(option, fault); }

void Option::required() const { declared->required(); }
void Option::needs(const Option& other) const { declared->needs(other.declared); }
void Option::describe(const std::string& help) const { declared->description(help); }
void Option::hide() const { declared->group(""); }

Command Command::add(const std::string& name, const std::string& summary, int (*function)(const Arguments&)) const {
  App* command = app_.add_subcommand(name, summary)->group("Commands");
  if (function != nullptr) command->callback([&a = a_, function] { a.command = function; });
  return {*command, a_};
}

void Command::group(const std::string& title) const { app_.option_defaults()->group(title); }

Option Command::option(const std::string& name, const std::string& type, const std::string& help,
                       const std::function<void(const std::string&)>& take) const {
  return {app_.add_option_function<std::string>(name, take, help)->type_name(type)->take_last()};
}

Option Command::text(const std::string& name, const std::string& type, const std::string& help,
                     std::string& value) const {
  return option(name, type, help, [name, &value](const std::string& given) {
    if (given.empty()) invalid(name, "the value is empty");
    value = given;
  });
}

Option Command::list(const std::string& name, const std::string& type, const std::string& help, Words& values) const {
  const auto take = [&values](const Words& given) { values.insert(values.end(), given.begin(), given.end()); };
  return {app_.add_option_function<Words>(name, take, help)->type_name(type)->allow_extra_args(!name.starts_with('-'))};
}

void Command::comma_list(const std::string& name, const std::string& type, const std::string& help,
                         const std::function<void(const std::string&)>& take) const {
  const auto take_all = [take](const Words& given) { std::ranges::for_each(given, take); };
  app_.add_option_function<Words>(name, take_all, help)->type_name(type)->delimiter(',')->allow_extra_args(false);
}

void Command::time(const std::string& name, const std::string& help, std::optional<double>& value) const {
  option(name, "TIME", help, [name, &value](const std::string& given) {
    value = parse_seconds(given);
    if (!value) invalid(name, fmt::format("'{}' is not a time such as 90s, 5m or 1h30m", given));
  });
}

void Command::flag(const std::string& name, const std::string& help, bool& value, bool when_given) const {
  app_.add_flag_callback(name, [&value, when_given] { value = when_given; }, help);
}

Arguments parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  App app("Tilesmith tunes an ONNX model for a CPU, and exports it as a standalone library.", "tilesmith");
  app.get_formatter()->column_width(34);
  app.get_formatter()->label("REQUIRED", "(required)");
  app.get_formatter()->label("Positionals", "Arguments");
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.set_version_flag("--version", "tilesmith " TILESMITH_VERSION);
  app.require_subcommand(0, 1);

  add_commands({app, arguments}, arguments);
  app.footer(
      "'tilesmith COMMAND --help' lists a command's options. To begin:\n"
      "  tilesmith tune model.onnx --time 1m\n  tilesmith export model.onnx -o exported");

  Words given(words + 1, words + count);
  if (!given.empty() && given.front() == "help") {
    given.erase(given.begin());
    given.emplace_back("--help");
  }
  try {
    app.parse(Words(given.rbegin(), given.rend()));
  } catch (const CLI::Success& request) {
    app.exit(request, std::cout);
    return {};
  } catch (const CLI::ArgumentMismatch& error) {
    const std::string fault = error.what();
    misuse(app, fault.ends_with(" missing") ? fault.substr(0, fault.find(':')) + " needs a value" : fault);
  } catch (const CLI::ParseError& error) {
    misuse(app, error.what());
  }
  if (arguments.command == nullptr) misuse(app, "a command is required");
  list_given(app, arguments.given);
  arguments.words = Words(words, words + count);
  return arguments;
}

}  // namespace tilesmith::cli
