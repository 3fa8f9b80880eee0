#include "deploy/export_texts.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "codegen/compile.h"
#include "compute/varying.h"
#include "deploy/export_names.h"
#include "deploy/size_names.h"
#include "tasks/control_plan.h"

extern "C" {
extern const char ts_template_header[], ts_template_example[], ts_template_cmake[], ts_template_python[];
extern const unsigned long ts_template_header_size, ts_template_example_size, ts_template_cmake_size,
    ts_template_python_size;
}

namespace tilesmith {
namespace {

using Json = nlohmann::ordered_json;
using Fields = std::map<std::string, std::string, std::less<>>;

// Replaces each @field@ in one pass, so a value is never read as a field.
std::string filled(std::string_view text, const Fields& fields) {
  std::string result;
  for (size_t start = text.find('@'); start != std::string_view::npos; start = text.find('@')) {
    const size_t end = text.find('@', start + 1);
    const auto field = fields.find(text.substr(start + 1, end - start - 1));
    check(field != fields.end(), "a template's field has a value");
    result.append(text.substr(0, start)).append(field->second);
    text.remove_prefix(end + 1);
  }
  return result.append(text);
}

std::string json_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// A C string, in ASCII, that can neither end a comment nor form a trigraph.
std::string c_string(std::string_view text) {
  std::string result = "\"";
  for (const unsigned char letter : text) {
    const bool plain = letter >= ' ' && letter <= '~' && std::string_view("\"\\*?").find(letter) == std::string::npos;
    result += plain ? std::string(1, static_cast<char>(letter)) : fmt::format("\\{:03o}", letter);
  }
  return result + '"';
}

std::string upper_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return text;
}

// A line of the header's list: ` *   inputs[0]: "ids" int64 "batch" x 128`.
std::string tensor_line(const Program& program, const SizeNames& names, BufferId id, std::string_view side,
                        size_t index) {
  const Buffer& buffer = program.buffer(id);
  const std::vector<std::string>& dims = names.dims.at(id);
  std::vector<std::string> parts;
  for (size_t d = 0; d < dims.size(); ++d) {
    parts.push_back(dims[d].empty() ? std::to_string(buffer.shape[d]) : c_string(dims[d]));
  }
  const bool is_fixed = std::ranges::all_of(dims, &std::string::empty);
  return fmt::format(" *   {}s[{}]: {} {} {}\n", side, index, c_string(buffer.name), to_string(buffer.dtype),
                     is_fixed ? shape_text(buffer.shape) : fmt::format("{}", fmt::join(parts, " x ")));
}

// `side` is "input" or "output".
void describe_tensors(const Program& program, const SizeNames& names, const std::vector<BufferId>& tensors,
                      const std::string& side, Fields& fields) {
  const std::string macro = fields["NAME"] + "_" + upper_case(side);
  fields["sizes"] += fmt::format("#define {}_COUNT {}\n", macro, tensors.size());
  std::string &allocations = fields[side + "_allocations"], &prints = fields[side + "_prints"];
  std::vector<std::string> tuples;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const Buffer& buffer = program.buffer(tensors[index]);
    fields["tensor_list"] += tensor_line(program, names, tensors[index], side, index);
    fields["sizes"] += fmt::format("#define {}_{}_BYTES {}\n", macro, index, buffer.bytes());
    fields["sizes"] += fmt::format("#define {}_{}_RANK {}\n", macro, index, buffer.shape.size());
    allocations += fmt::format("calloc({}_{}_BYTES{}, 1), ", macro, index, buffer.bytes() == 0 ? " + 1" : "");
    if (buffer.bytes() > 0 && is_storage_float(buffer.dtype)) {
      prints +=
          fmt::format("    printf(\"%s starts with the {} bits 0x%04x\\n\", {}, (unsigned)*(const {}*){}s[{}]);\n",
                      to_string(buffer.dtype), c_string(buffer.name), traits_of(buffer.dtype).c_type, side, index);
    } else if (buffer.bytes() > 0) {
      prints += fmt::format("    printf(\"%s starts with %g\\n\", {}, (double)*(const {}*){}s[{}]);\n",
                            c_string(buffer.name), traits_of(buffer.dtype).c_type, side, index);
    }
    tuples.push_back(fmt::format("({}, \"{}\", {})", json_text(buffer.name), to_string(buffer.dtype), buffer.shape));
  }
  fields["python_" + side + "s"] = fmt::format("[{}]", fmt::join(tuples, ", "));
}

void describe_states(const Program& program, const SizeNames& names, Fields& fields) {
  const bool has_state = !program.states.empty();
  fields["python_has_state"] = has_state ? "True" : "False";
  fields["reset"] = has_state ? fmt::format("    {}_reset(model);\n", fields["name"]) : "";
  if (has_state) fields["tensor_list"] += " * The instance keeps these from one run to the next:\n";
  for (size_t index = 0; index < program.states.size(); ++index) {
    fields["tensor_list"] += tensor_line(program, names, program.states[index].past, "state", index);
  }
}

void describe_sizes(const Program& program, const SizeNames& names, const ExportSummary& summary, Fields& fields) {
  std::string& list = fields["size_list"];
  std::vector<std::string> entries;
  for (const SizeVariable& variable : program.variables) {
    if (list.empty()) list = " * Sizes vary. The BYTES below are the largest, and each run is given its shapes.\n";
    list += fmt::format(" *   {}: {} to {}\n", c_string(variable.name), variable.low, variable.high);
    entries.push_back(fmt::format("{}: ({}, {})", json_text(variable.name), variable.low, variable.high));
  }
  const bool is_open = data_decides_outputs(program);
  fields["python_data_decides"] = is_open ? "True" : "False";
  if (is_open) {
    list +=
        fmt::format(" * Data decides the outputs' sizes. Their BYTES are the most, and {}_run_shaped reports them.\n",
                    fields["name"]);
  }
  if (!summary.refused.empty())
    list += " * Some sizes in these ranges get status 10: see \"refused\" in manifest.json.\n";
  fields["python_sizes"] = fmt::format("{{{}}}", fmt::join(entries, ", "));
  fields["shapes"] = "";
  fields["run"] = fields["name"] + "_run(model, (const void* const*)inputs, outputs)";
  if (program.variables.empty() && !is_open) return;
  std::string inputs, outputs;
  for (const BufferId id : program.inputs) {
    const Shape shape = shape_at(program.buffer(id).dims(), names.first_run);
    inputs += fmt::format("(const int64_t[]){{{}{}}}, ", fmt::join(shape, ", "), shape.empty() ? "0" : "");
  }
  for (const BufferId id : program.outputs) {
    outputs += fmt::format("(int64_t[{}]){{0}}, ", std::max<size_t>(program.buffer(id).shape.size(), 1));
  }
  fields["shapes"] = fmt::format(
      "  /* Those have room for the largest sizes. A run uses the start of each, at the shapes that it is given. */\n"
      "  const int64_t* input_shapes[] = {{{}NULL}};\n  int64_t* output_shapes[] = {{{}NULL}};\n",
      inputs, outputs);
  fields["run"] =
      fields["name"] + "_run_shaped(model, (const void* const*)inputs, input_shapes, outputs, output_shapes)";
}

// With the export's folder on the include path, a program that asks for the system's header gets this one instead.
std::string system_header_lines(const std::string& name) {
  if (!hides_system_header(name)) return {};
  return fmt::format(
      "/* The system has a header of this name, which is still wanted. */\n"
      "#if defined(__GNUC__) && __INCLUDE_LEVEL__ > 0\n#pragma GCC system_header\n"
      "#if __has_include_next(<{0}.h>)\n#include_next <{0}.h>\n#endif\n#endif\n\n",
      name);
}

Json tensor_json(const Program& program, const SizeNames& names, BufferId id) {
  const Buffer& buffer = program.buffer(id);
  Json tensor = {{"name", buffer.name}, {"dtype", to_string(buffer.dtype)}, {"shape", buffer.shape}};
  if (names.ranges.empty()) return tensor;
  tensor["dims"] = Json::array();
  for (const std::string& name : names.dims.at(id)) tensor["dims"].push_back(name.empty() ? Json() : Json(name));
  return tensor;
}

Json tensors_json(const Program& program, const SizeNames& names, const std::vector<BufferId>& tensors) {
  Json list = Json::array();
  for (const BufferId id : tensors) list.push_back(tensor_json(program, names, id));
  return list;
}

void add_sizes_and_states(const Program& program, const SizeNames& names, const ExportSummary& summary,
                          Json& manifest) {
  for (const ProgramState& state : program.states) {
    Json entry = tensor_json(program, names, state.past);
    entry["output"] = program.buffer(state.present).name;
    entry["in_place"] = state.in_place;
    manifest["states"].push_back(std::move(entry));
  }
  if (!program.states.empty()) manifest["state_bytes"] = summary.state_bytes;
  if (names.ranges.empty()) return;
  for (const SizeNames::Range& range : names.ranges) {
    manifest["sizes"].push_back(
        {{"name", range.name}, {"low", range.low}, {"high", range.high}, {"derived", range.derived}});
    if (range.from_data) manifest["sizes"].back()["from_data"] = true;
  }
  manifest["refused"] = Json::array();
  for (const RefusedSizes& refused : summary.refused) {
    Json example = Json::object();
    for (const SizeVariable& variable : program.variables) example[variable.name] = refused.example[variable.number];
    manifest["refused"].push_back({{"reason", refused.reason}, {"example", example}, {"text", refused.text}});
  }
}

}  // namespace

std::vector<ExportText> source_texts(const Program& program, const ExportSummary& summary, const Target& target) {
  Fields fields{{"name", summary.name},    {"NAME", upper_case(summary.name)},
                {"target", target.name()}, {"threads", fmt::format("{}", target.threads)},
                {"tensor_list", ""},       {"notice", summary.notice.empty() ? "" : "\n * " + summary.notice}};
  fields["system_header"] = system_header_lines(summary.name);
  const SizeNames names = size_names(program);
  describe_tensors(program, names, program.inputs, "input", fields);
  describe_tensors(program, names, program.outputs, "output", fields);
  describe_states(program, names, fields);
  describe_sizes(program, names, summary, fields);
  fields["sizes"] += fmt::format("#define {}_CALL_COUNT {}\n", fields["NAME"], program.calls.size());
  return {{summary.name + ".h", filled({ts_template_header, ts_template_header_size}, fields)},
          {"example.c", filled({ts_template_example, ts_template_example_size}, fields)},
          {"CMakeLists.txt", filled({ts_template_cmake, ts_template_cmake_size}, fields)},
          {python_module_name(summary.name) + ".py", filled({ts_template_python, ts_template_python_size}, fields)}};
}

std::string manifest_text(const Program& program, const std::vector<ShippedSchedule>& schedules,
                          const ExportSummary& summary, const Target& target) {
  const std::string& name = summary.name;
  const SizeNames names = size_names(program);
  Json manifest = {{"format", 1},
                   {"name", name},
                   {"library", "lib" + name + ".so"},
                   {"static_library", "lib" + name + ".a"},
                   {"header", name + ".h"},
                   {"python", python_module_name(name) + ".py"},
                   {"weights", name + ".weights"},
                   {"inputs", tensors_json(program, names, program.inputs)},
                   {"outputs", tensors_json(program, names, program.outputs)},
                   {"target", target.name()},
                   {"threads", target.threads},
                   {"revision", kCodegenRevision},
                   {"timed", summary.timed},
                   {"checked", summary.checked},
                   {"notice", summary.notice},
                   {"weights_bytes", summary.weights_bytes},
                   {"workspace_bytes", summary.workspace_bytes},
                   {"peak_live_bytes", summary.peak_live_bytes},
                   {"tasks", Json::array()},
                   {"calls", Json::array()}};
  for (size_t position = 0; position < program.tasks.size(); ++position) {
    const Task& task = program.tasks[position];
    manifest["tasks"].push_back({{"key", task.key},
                                 {"name", task.name},
                                 {"weight", task.weight},
                                 {"flops", task.dag.flops()},
                                 {"schedule", to_string(schedules[position].source)},
                                 {"searched", schedules[position].searched},
                                 {"note", schedules[position].note}});
    if (varies(task.dag)) manifest["tasks"].back()["tuned_at"] = typical_text(task.dag);
  }
  add_sizes_and_states(program, names, summary, manifest);
  for (const Call& call : program.calls) manifest["calls"].push_back(call.task.value);
  return json_text(manifest, 2) + "\n";
}

}  // namespace tilesmith
