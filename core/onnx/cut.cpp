#include "onnx/cut.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <memory>
#include <ranges>
#include <set>

#include "base/files.h"
#include "onnx/cutter.h"
#include "onnx/structure.h"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;
using NameSet = std::set<std::string, std::less<>>;

// Of a file that has been imported.
std::shared_ptr<onnx::ModelProto> parse_again(const fs::path& path) {
  auto proto = std::make_shared<onnx::ModelProto>();
  std::ifstream file(path, std::ios::binary);
  if (!file || !proto->ParseFromIstream(&file)) fail("cannot read {} again", path.string());
  return proto;
}

// Runtimes refuse external data that lies outside a model's folder, also behind a link. So it is copied.
class DataCopier {
 public:
  DataCopier(const TensorSource& source, const fs::path& folder) : source_(source), folder_(folder) {}

  void copy(onnx::GraphProto& graph) {
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) copy(tensor);
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_t()) copy(*attribute.mutable_t());
        if (attribute.has_g()) copy(*attribute.mutable_g());
      }
    }
  }

 private:
  void copy(onnx::TensorProto& tensor) {
    // Only a tensor that can be read has had its location checked.
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL || !stored_tensor(tensor, source_).read) return;
    const auto entries = *tensor.mutable_external_data() | std::views::reverse;
    auto& location = *std::ranges::find(entries, "location", &onnx::StringStringEntryProto::key);
    const auto [copied, is_new] = copies_.try_emplace(location.value(), fmt::format("data_{}", copies_.size()));
    const fs::path file = (source_.file->parent_path() / location.value()).lexically_normal();
    std::error_code error;
    if (is_new) fs::copy_file(file, folder_ / copied->second, error);
    if (error) fail("cannot copy {} to {}: {}", file.string(), folder_.string(), error.message());
    location.set_value(copied->second);
  }

  const TensorSource& source_;
  const fs::path& folder_;
  std::map<std::string, std::string> copies_;
};

// Sets what the import found beside the nodes of the file's own graph, at whose tensors alone it can be cut.
class Surroundings {
 public:
  Surroundings(const ImportedModel& model, const onnx::GraphProto& file, const Cut& cut) : model_(model), cut_(cut) {
    const Graph& graph = model.graph;
    std::vector<bool> spoiled(graph.values.size());
    for (const GraphNode& node : graph.nodes) {
      const auto is_spoiled = [&](ValueId value) { return value.valid() && spoiled[value.index()]; };
      const bool spoils = !node.unsupported.empty() || std::ranges::any_of(node.inputs, is_spoiled);
      for (const ValueId output : node.outputs) {
        if (output.valid()) spoiled[output.index()] = spoils;
      }
    }
    for (size_t index = 0; index < graph.values.size(); ++index) {
      const GraphValue& value = graph.values[index];
      values_[value.name] = ValueId(index);
      if (spoiled[index] || (value.producer < 0 && !value.tensor.valid())) spoiled_.insert(value.name);
    }
    for (const ValueId input : graph.inputs) inputs_.insert(graph[input].name);
    for (const ValueId output : graph.outputs) outputs_.push_back(graph[output].name);
    NameSet read(outputs_.begin(), outputs_.end());
    for (const auto order = in_running_order(file.node()); const onnx::NodeProto* node : order | std::views::reverse) {
      const auto is_read = [&](const std::string& name) { return read.contains(name) && !inputs_.contains(name); };
      if (std::ranges::none_of(node->output(), is_read)) continue;
      nodes_.push_back(node);
      for (const std::string_view name : reads(*node)) read.emplace(name);
    }
    std::ranges::reverse(nodes_);
  }

  // Stops at the last tensors that no unsupported node leads to. A sequence cannot be an output, so its maker goes too.
  Cut before() const {
    NameSet wanted(outputs_.begin(), outputs_.end());
    Names stops;
    for (const onnx::NodeProto* node : nodes_ | std::views::reverse) {
      for (const std::string& name : node->output() | std::views::reverse) {
        if (!wanted.contains(name) || inputs_.contains(name)) continue;
        if (spoiled_.contains(name) || !is_known(name)) {
          for (const std::string_view input : reads(*node)) wanted.emplace(input);
        } else if (!is_constant(name)) {
          stops.insert(stops.begin(), name);
        }
      }
    }
    return stops.empty() ? Cut() : without_idle_starts(model_.graph, {cut_.start_at, stops});
  }

  // Starts at the first tensors that lead to no unsupported node, and gives the outputs that lie past those.
  Cut after() const {
    NameSet left_out;
    NameSet read_by_those;
    for (const onnx::NodeProto* node : nodes_ | std::views::reverse) {
      const auto is_read = [&](const std::string& name) { return read_by_those.contains(name); };
      if (!is_unsupported(*node) && std::ranges::none_of(node->output(), is_read)) continue;
      left_out.insert(node->output().begin(), node->output().end());
      for (const std::string_view name : reads(*node)) read_by_those.emplace(name);
    }
    Cut cut = cut_;
    Names stops = outputs_;
    if (std::erase_if(stops, [&](const std::string& name) { return left_out.contains(name); }) > 0) cut.stop_at = stops;
    if (std::ranges::none_of(stops, [&](const std::string& name) { return spoiled_.contains(name); })) return {};
    for (const onnx::NodeProto* node : nodes_) {
      if (left_out.contains(node->output(0))) continue;
      for (const std::string_view name : reads(*node)) {
        if (left_out.contains(name) && !is_constant(name) && std::ranges::count(cut.start_at, name) == 0)
          cut.start_at.emplace_back(name);
      }
    }
    return cut.start_at == cut_.start_at ? Cut() : without_idle_starts(model_.graph, cut);
  }

 private:
  static std::vector<std::string_view> reads(const onnx::NodeProto& node) {
    std::vector<std::string_view> names = names_read(node);
    std::erase(names, "");
    return names;
  }

  const GraphValue* find(std::string_view name) const {
    const auto found = values_.find(name);
    return found == values_.end() ? nullptr : &model_.graph[found->second];
  }
  bool is_known(std::string_view name) const { return find(name) != nullptr && find(name)->tensor.valid(); }
  bool is_constant(std::string_view name) const { return is_known(name) && model_.is_constant(values_.at(name)); }

  // Itself, or something in its function or its branch.
  bool is_unsupported(const onnx::NodeProto& node) const {
    const auto is_spoiled = [&](std::string_view name) { return spoiled_.contains(name); };
    const auto is_spoiled_input = [&](std::string_view name) { return is_spoiled(name) && inputs_.contains(name); };
    const auto is_refused = [&](const std::string& name) {
      const GraphValue* value = find(name);
      return value != nullptr && value->producer >= 0 && !model_.graph.nodes[value->producer].unsupported.empty();
    };
    return std::ranges::any_of(node.output(), is_refused) || std::ranges::any_of(reads(node), is_spoiled_input) ||
           (std::ranges::any_of(node.output(), is_spoiled) && std::ranges::none_of(reads(node), is_spoiled));
  }

  const ImportedModel& model_;
  const Cut& cut_;
  std::vector<const onnx::NodeProto*> nodes_;  // those that the outputs need, in running order
  std::map<std::string_view, ValueId> values_;
  NameSet spoiled_;  // what an unsupported node, input or weight leads to
  NameSet inputs_;
  Names outputs_;
};

}  // namespace

ImportOptions Cut::applied_to(ImportOptions options) const {
  options.start_at = start_at;
  options.stop_at = stop_at;
  return options;
}

Names Cut::words() const {
  Names all;
  for (const auto& [option, names] : {std::pair("--start-at", &start_at), std::pair("--stop-at", &stop_at)}) {
    for (const std::string& name : *names) {
      name.starts_with('-') ? all.push_back(option + ("=" + name)) : void(all.insert(all.end(), {option, name}));
    }
  }
  return all;
}

CutFile write_cut_onnx(const fs::path& model, const ImportOptions& options, const fs::path& folder) {
  const std::shared_ptr<onnx::ModelProto> proto = parse_again(model);
  const TensorSource source{proto, fs::absolute(model)};
  cut_model(*proto, source, options, {});
  onnx::GraphProto& graph = *proto->mutable_graph();
  // We ignore the shapes that a file declares inside it, where a runtime would hold the cut to them.
  graph.clear_value_info();
  for (onnx::ValueInfoProto& output : *graph.mutable_output()) output.clear_type();
  DataCopier(source, folder).copy(graph);
  CutFile file{folder / "part.onnx"};
  for (const onnx::ValueInfoProto& input : graph.input()) file.inputs.push_back(input.name());
  write_file(file.path, proto->SerializeAsString());
  return file;
}

std::vector<Cut> cuts_around_unsupported(const ImportedModel& imported, const Cut& cut) {
  const std::shared_ptr<const onnx::ModelProto> proto = parse_again(imported.path);
  const Surroundings surroundings(imported, proto->graph(), cut);
  std::vector<Cut> cuts{surroundings.before(), surroundings.after()};
  std::erase(cuts, Cut());
  return cuts;
}

Cut without_idle_starts(const Graph& graph, Cut wanted) {
  NameSet read(wanted.stop_at.begin(), wanted.stop_at.end());
  for (const ValueId output : wanted.stop_at.empty() ? graph.outputs : std::vector<ValueId>()) {
    read.insert(graph[output].name);
  }
  const auto is_needed = [&](ValueId value) {
    return value.valid() && read.contains(graph[value].name) &&
           std::ranges::count(wanted.start_at, graph[value].name) == 0;
  };
  for (const GraphNode& node : graph.nodes | std::views::reverse) {
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    for (const ValueId input : node.inputs) {
      if (input.valid()) read.insert(graph[input].name);
    }
  }
  std::erase_if(wanted.start_at, [&](const std::string& name) { return !read.contains(name); });
  return wanted;
}

}  // namespace tilesmith
