#include "records/record_lines.h"

#include <nlohmann/json.hpp>

#include "records/exchange.h"
#include "records/rows.h"
#include "schedule/steps_json.h"

namespace tilesmith {
namespace {

using nlohmann::json;

constexpr double kLongestMs = 1e15;

json platform_json(const Platform& platform) {
  return {{"target", platform.target}, {"threads", platform.threads}, {"revision", platform.revision}};
}

int64_t whole_number(const json& value, std::string_view what, int64_t low, int64_t high) {
  if (!value.is_number_integer() || value < low || value > high) {
    fail("{} must be a whole number from {} to {}, not {:.40}", what, low, high, json_line(value));
  }
  return value;
}

std::string name_in(const json& object, const char* field) {
  std::string name = object.at(field);
  if (name.empty()) fail("\"{}\" is empty", field);
  return name;
}

Platform parse_platform(const json& object) {
  return {name_in(object, "target"), static_cast<int>(whole_number(object.at("threads"), "threads", 0, 1 << 20)),
          static_cast<int>(whole_number(object.at("revision"), "revision", 0, INT32_MAX))};
}

NamedSizes parse_sizes(const json& object) {
  const json stored = object.value("sizes", json::object());
  if (!stored.is_object()) fail("\"sizes\" must give each size by its name");
  NamedSizes sizes;
  for (const auto& [name, value] : stored.items()) sizes[name] = whole_number(value, "a size", 0, kLargestSizeVariable);
  return sizes;
}

StoredModel parse_model(const json& object) {
  StoredModel model{.name = object.at("name")};
  for (const json& entry : object.at("tasks")) {
    model.tasks.push_back({name_in(entry, "task"), whole_number(entry.at("weight"), "a weight", 0, INT64_MAX)});
  }
  return model;
}

Definitions::DefinedTask parse_task(const json& object) {
  Definitions::DefinedTask result{{name_in(object, "key"), object.at("name"), object.at("flops"),
                                   object.at("has_reduction"), object.at("from_tvm"), parse_sizes(object)}};
  if (object.contains("definition")) {
    result.definition = json_line(task_definition(task_from_definition(object["definition"], result.task.key)));
  }
  return result;
}

Definitions::DefinedRun parse_run(const json& object) {
  Definitions::DefinedRun result{{.uid = name_in(object, "uid"),
                                  .kind = object.at("kind"),
                                  .label = object.at("label"),
                                  .platform = parse_platform(object),
                                  .options = json_line(object.at("options")),
                                  .started = object.at("started"),
                                  .seconds = object.at("seconds"),
                                  .ended = object.at("ended"),
                                  .updated = object.at("updated")}};
  for (const json& model : object.at("models")) result.models.push_back(parse_model(model));
  for (const json& point : object.value("estimates", json::array())) {
    result.estimates.push_back({point.at(0), whole_number(point.at(1), "a count", 0, INT64_MAX), point.at(2)});
  }
  return result;
}

void parse_outcome(const json& line, Trial& trial) {
  const auto status = parse_trial_status(line.at("status").get<std::string>());
  if (!status) fail("unknown status {}", json_line(line["status"]));
  trial.status = *status;
  trial.reason = line.value("reason", "");
  if (trial.status == TrialStatus::Ok) {
    trial.ms = line.at("ms");
    if (!(trial.ms > 0 && trial.ms < kLongestMs)) fail("a good trial cannot take {} ms", trial.ms);
    trial.improved = line.value("improved", false);
  }
  if (line.contains("predicted_ms") && !line["predicted_ms"].is_null())
    trial.predicted_ms = line["predicted_ms"].get<double>();
  trial.samples_ms = line.value("samples_ms", std::vector<double>());
  trial.reference_ms = line.value("reference_ms", std::vector<double>());
}

void parse_schedule(const json& line, Trial& trial) {
  const auto origin = parse_trial_origin(line.at("origin").get<std::string>());
  if (!origin) fail("unknown origin {}", json_line(line["origin"]));
  trial.origin = *origin;
  trial.code = line.value("code", "");
  if (trial.platform.from_tvm()) {
    trial.steps = json_line(line.at("steps"));
    tvm_step_lines(trial);  // which throws if they are malformed
  } else {
    trial.steps = json_line(steps_to_json(steps_from_json(line.at("steps"))));
  }
  const json choices = line.value("choices", json::object());
  for (const auto& [name, value] : choices.items()) {
    trial.choices[name] = whole_number(value, "a choice", -INT64_MAX, INT64_MAX);
  }
}

}  // namespace

RecordWriter::RecordWriter(const Store& store, bool distilled) : store_(store), distilled_(distilled) {
  for (const StoredTask& task : store.tasks()) tasks_[task.key] = task;
  for (const StoredModel& model : store.models()) models_[model.id] = model;
  for (const StoredRun& run : store.runs()) runs_[run.id] = run;
  for (const Platform& platform : store.platforms()) standings_[platform] = store.standings(platform);
}

json RecordWriter::line(const Trial& trial) {
  json line = platform_json(trial.platform);
  line.update({{"format", kRecordFormat},
               {"uid", trial.uid},
               {"task", trial.task},
               {"name", tasks_.at(trial.task).name},
               {"run", runs_.at(trial.run).uid},
               {"status", to_string(trial.status)},
               {"reason", trial.reason},
               {"ms", trial.status == TrialStatus::Ok ? json(trial.ms) : json()},
               {"predicted_ms", trial.predicted_ms ? json(*trial.predicted_ms) : json()},
               {"samples_ms", trial.samples_ms},
               {"reference_ms", trial.reference_ms},
               {"origin", to_string(trial.origin)},
               {"steps", json::parse(trial.steps)},
               {"choices", trial.choices},
               {"code", trial.code},
               {"improved", trial.improved},
               {"seconds", trial.seconds},
               {"created", trial.created}});
  if (!distilled_) line["id"] = trial.id.value;
  if (const NamedSizes& sizes = tasks_.at(trial.task).sizes; !sizes.empty()) line["sizes"] = sizes;
  if (trial.details != "{}") line["details"] = json::parse(trial.details);

  const Standing& standing = standings_.at(trial.platform).at(trial.task);
  line["best"] = standing.best == trial.id;
  if (standing.pinned == trial.id) line["pinned"] = true;
  if (standing.baseline == trial.id) line["baseline"] = true;

  json definitions = json::object();
  define_task(trial.task, definitions);
  define_run(trial.run, definitions);
  if (!definitions.empty()) line["define"] = std::move(definitions);
  return line;
}

json RecordWriter::remaining_definitions() {
  json definitions = json::object();
  for (const auto& [key, task] : tasks_) define_task(key, definitions);
  for (const auto& [id, run] : runs_) define_run(id, definitions);
  for (const auto& [id, model] : models_) {
    json defined = model_json(id, definitions);
    definitions["models"].push_back(std::move(defined));
  }
  return definitions;
}

void RecordWriter::define_task(const std::string& key, json& definitions) {
  if (!defined_tasks_.insert(key).second) return;
  const StoredTask& task = tasks_.at(key);
  json defined = {{"key", key},
                  {"name", task.name},
                  {"flops", task.flops},
                  {"has_reduction", task.has_reduction},
                  {"from_tvm", task.from_tvm}};
  if (!task.sizes.empty()) defined["sizes"] = task.sizes;
  if (const auto text = stored_definition(store_.database(), key)) defined["definition"] = json::parse(*text);
  definitions["tasks"].push_back(std::move(defined));
}

json RecordWriter::model_json(ModelId id, json& definitions) {
  const StoredModel& model = models_.at(id);
  json entries = json::array();
  for (const auto& [task, weight] : model.tasks) {
    if (!distilled_) define_task(task, definitions);
    entries.push_back({{"task", task}, {"weight", weight}});
  }
  return {{"name", model.name}, {"tasks", std::move(entries)}};
}

void RecordWriter::define_run(RunId id, json& definitions) {
  if (!defined_runs_.insert(id).second) return;
  const StoredRun& run = runs_.at(id);
  json defined = platform_json(run.platform);
  defined.update({{"uid", run.uid},
                  {"kind", run.kind},
                  {"label", run.label},
                  {"options", json::parse(run.options)},
                  {"started", run.started},
                  {"updated", run.updated},
                  {"seconds", run.seconds},
                  {"ended", run.ended},
                  {"models", json::array()}});
  for (const ModelId model : run.models) defined["models"].push_back(model_json(model, definitions));
  if (!distilled_) {
    for (const auto& [seconds, trials, ms] : store_.estimates(id))
      defined["estimates"].push_back({seconds, trials, ms});
  }
  definitions["runs"].push_back(std::move(defined));
}

Definitions parse_definitions(const json& object) {
  Definitions result;
  for (const json& task : object.value("tasks", json::array())) result.tasks.push_back(parse_task(task));
  for (const json& model : object.value("models", json::array())) result.models.push_back(parse_model(model));
  for (const json& run : object.value("runs", json::array())) result.runs.push_back(parse_run(run));
  return result;
}

Record parse_record(const json& line) {
  if (whole_number(line.at("format"), "format", 1, INT64_MAX) > kRecordFormat) {
    fail("format {} is from a newer Tilesmith; this one reads up to {}", json_line(line["format"]), kRecordFormat);
  }
  Record record{.task_name = line.at("name"), .task_sizes = parse_sizes(line), .run_uid = name_in(line, "run")};
  Trial& trial = record.trial;
  trial.uid = name_in(line, "uid");
  trial.task = name_in(line, "task");
  trial.platform = parse_platform(line);
  trial.seconds = line.value("seconds", 0.0);
  trial.created = line.value("created", 0.0);
  trial.details = json_line(line.value("details", json::object()));
  parse_outcome(line, trial);
  parse_schedule(line, trial);
  if (trial.status == TrialStatus::Ok) {
    record.best = line.value("best", false);
    record.pinned = line.value("pinned", false);
    record.baseline = line.value("baseline", false);
  }
  record.definitions = parse_definitions(line.value("define", json::object()));
  return record;
}

}  // namespace tilesmith
