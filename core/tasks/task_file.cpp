#include "tasks/task_file.h"

#include <nlohmann/json.hpp>

#include "base/file_kind.h"
#include "compute/dag_json.h"

namespace tilesmith {
namespace {

using nlohmann::json;

constexpr int kFormat = 1;
constexpr int64_t kMaxCalls = 1'000'000;

bool has_tasks(const json& file) {
  return file.contains("format") && file.contains("tasks") && file["tasks"].is_array();
}

Workload read_task(const json& entry, WorkloadRegistry& registry) {
  const auto key = entry.at("key").get<std::string>();
  Workload workload;
  if (entry.contains("dag")) {
    if (!is_structural_key(key)) fail("a task with a DAG has a key of 32 hexadecimal digits, not '{}'", key);
    workload = {.name = entry.value("name", key),
                .dag = dag_from_json(entry["dag"]),
                .ops = entry.value("ops", std::vector<std::string>())};
    workload.dag.needs_exact_sums = entry.value("exact_sums", false);
    if (const std::string actual = registry.add_extracted(workload); actual != key) {
      fail("its key is {}, but its DAG's is {}", key, actual);
    }
  } else {
    workload = registry.find(key);
  }
  if (entry.contains("weight")) {
    const json& weight = entry["weight"];
    if (!weight.is_number() || weight < 1 || weight > kMaxCalls || weight != weight.get<int64_t>()) {
      fail("a weight is a whole number from 1 to {}", kMaxCalls);
    }
    workload.weight = weight;
  }
  if (entry.contains("share")) {
    const json& share = entry["share"];
    if (!share.is_number() || share <= 0 || share > kMaxCalls) fail("a share is above 0 and at most {}", kMaxCalls);
    workload.share = share;
  }
  return workload;
}

}  // namespace

std::string task_file_text(const std::vector<Task>& tasks) {
  std::string text = fmt::format(R"({{"format": {}, "tasks": [)", kFormat);
  for (const Task& task : tasks) {
    json entry{{"key", task.key},
               {"name", task.name},
               {"weight", task.weight},
               {"ops", task.ops},
               {"dag", dag_to_json(task.dag)}};
    if (task.share != 1) entry["share"] = task.share;
    if (task.dag.needs_exact_sums) entry["exact_sums"] = true;
    text += (&task == tasks.data() ? "\n" : ",\n") + entry.dump(-1, ' ', false, json::error_handler_t::replace);
  }
  return text + "\n]}\n";
}

std::vector<Workload> load_task_file(std::string_view text, WorkloadRegistry& registry) {
  WorkloadRegistry extended = registry;
  std::vector<Workload> workloads;
  std::string place;
  try {
    if (text.empty()) fail("the file is empty");
    const FileKind kind = file_kind(text);
    if (kind != FileKind::Tasks && kind != FileKind::JsonObject && kind != FileKind::Unknown &&
        !has_tasks(json::parse(text, nullptr, false, /*ignore_comments=*/true))) {
      fail("this is not a task file: {}", file_kind_text(kind));
    }
    const json file = json::parse(text, nullptr, true, /*ignore_comments=*/true);
    if (!has_tasks(file)) fail("this is not a task file; `tilesmith tasks MODEL --save FILE` writes one");
    if (file["format"] != kFormat)
      fail("this version of Tilesmith reads only format {} of task files, not {:.40}", kFormat,
           file["format"].is_primitive() ? file["format"].dump() : file["format"].type_name());
    int64_t calls = 0;
    for (const json& entry : file["tasks"]) {
      place = fmt::format("task {}: ", workloads.size() + 1);
      calls += workloads.emplace_back(read_task(entry, extended)).weight;
      if (calls > kMaxCalls) fail("the weights add up to more than {}", kMaxCalls);
    }
  } catch (const json::exception& error) {
    const std::string_view what = error.what();  // "[json.exception.KIND] CAUSE"
    fail("{}{}", place, what.substr(what.find(' ') + 1));
  } catch (const UserError& error) {
    fail("{}{}", place, error.what());
  }
  registry = std::move(extended);
  return workloads;
}

}  // namespace tilesmith
