#include <fmt/ranges.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "opening.h"
#include "records/exchange.h"
#include "session/session.h"
#include "terminal.h"

namespace tilesmith::cli {
namespace {

// The one entry of `entries` that `matches`. `describe` tells them apart in a message.
template <typename Entry, typename Test, typename Describe>
Entry only_match(const std::vector<Entry>& entries, const std::string& option, Test matches, Describe describe) {
  std::vector<Entry> found;
  Lines descriptions;
  for (const Entry& entry : entries) {
    if (!matches(entry)) continue;
    found.push_back(entry);
    descriptions.push_back(describe(entry));
  }
  if (found.empty()) fail("{}: the store has none such", option);
  if (found.size() > 1) misuse("{}: say which of these:\n  {}", option, fmt::join(descriptions, "\n  "));
  return found.front();
}

// A TVM trial's target is TVM's own text, which parse_target() does not know.
std::string target_name(const Store& store, const std::string& text) {
  for (const Platform& platform : store.platforms()) {
    if (platform.target == text) return text;
  }
  return parse_target(text).name();
}

TrialFilter filter_of(const Arguments& arguments, const Store& store) {
  TrialFilter filter;
  if (const std::string& text = arguments.task; !text.empty()) {
    filter.task = only_match(
                      store.tasks(), "--task " + text,
                      [&](const StoredTask& task) { return names_task(text, task.key, task.name); },
                      [](const StoredTask& task) { return fmt::format("{}  {}", task.key, task.name); })
                      .key;
  }
  if (const std::string& text = arguments.stored_model; !text.empty()) {
    const std::string stem = std::filesystem::path(text).stem().string();
    filter.model = only_match(
                       store.models(), "--model " + text,
                       [&](const StoredModel& model) {
                         return model.name == text || model.name == stem || fmt::to_string(model.id.value) == text;
                       },
                       [](const StoredModel& model) {
                         return fmt::format("{}  {}, {} tasks", model.id.value, model.name, model.tasks.size());
                       })
                       .id;
  }
  if (arguments.run) filter.run = RunId(*arguments.run);
  if (!arguments.settings.target.empty()) filter.target = target_name(store, arguments.settings.target);
  return filter;
}

std::filesystem::path store_path(const Arguments& arguments) {
  return arguments.settings.store.empty() ? default_store_path() : arguments.settings.store;
}

int write_records(const Arguments& arguments, RecordsFunction records) {
  require_store(store_path(arguments));
  const Store store(store_path(arguments), Store::Access::Read);
  const TrialFilter filter = filter_of(arguments, store);
  if (arguments.output.empty()) {
    records(store, filter, std::cout);
    return 0;
  }
  const int64_t lines = save_records(store, filter, records, arguments.output);
  print_notice(arguments, fmt::format("Wrote {} to {}.", counted(lines, "trial"), arguments.output));
  return 0;
}

int add_records(const Arguments& arguments, ImportReport (*add)(Store&, const std::string&)) {
  Store store(store_path(arguments));
  ImportReport total;
  Json bad_lines = Json::array();
  for (const std::string& file : arguments.files) {
    const ImportReport report = add(store, file);
    total.added += report.added;
    total.duplicates += report.duplicates;
    total.comments += report.comments;
    total.bad_line_count += report.bad_line_count;
    for (const ImportReport::BadLine& line : report.bad_lines) {
      print_message(fmt::format("{}: line {}: {}", file, line.number, line.reason));
      bad_lines.push_back({{"file", file}, {"line", line.number}, {"reason", line.reason}});
    }
    if (arguments.json) continue;
    print_result(fmt::format("{}: added {}; {} already stored{}{}", file, counted(report.added, "trial"),
                             report.duplicates,
                             report.bad_line_count > 0 ? "; skipped " + counted(report.bad_line_count, "bad line") : "",
                             report.comments > 0 ? "; skipped " + counted(report.comments, "comment") : ""));
  }
  if (arguments.json) {
    print_json({{"added", total.added},
                {"duplicates", total.duplicates},
                {"skipped", total.bad_line_count},
                {"comments", total.comments},
                {"bad_lines", bad_lines}});
  }
  return 0;
}

}  // namespace

int records_export_command(const Arguments& arguments) { return write_records(arguments, export_records); }

int records_distill_command(const Arguments& arguments) { return write_records(arguments, distill_records); }

int records_import_command(const Arguments& arguments) {
  return add_records(arguments, [](Store& store, const std::string& file) {
    return file == "-" ? import_records(store, std::cin, "standard input") : import_records(store, file);
  });
}

int records_merge_command(const Arguments& arguments) {
  for (const std::string& file : arguments.files) require_store(file);  // before the destination is made
  return add_records(arguments, [](Store& store, const std::string& file) { return merge_store(store, file); });
}

}  // namespace tilesmith::cli
