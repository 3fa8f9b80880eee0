#include "onnx/cutter.h"

#include <fmt/ranges.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "onnx/cut.h"
#include "onnx/inputs.h"
#include "onnx/structure.h"

namespace tilesmith {
namespace {

using onnx::GraphProto;
using onnx::TypeProto;
using onnx::ValueInfoProto;
using Names = std::vector<std::string>;
using NameSet = std::unordered_set<std::string_view>;

constexpr size_t kMostSuggestions = 4;

[[noreturn]] void misuse(const std::string& fault) { throw UserError(fault, UserError::Kind::Usage); }

bool holds(const Names& names, std::string_view name) { return std::ranges::find(names, name) != names.end(); }

Names distinct(const Names& names) {
  Names result;
  for (const std::string& name : names) {
    if (!holds(result, name)) result.push_back(name);
  }
  return result;
}

template <typename Field, typename Test>
void erase_from(Field& field, Test test) {
  int kept = 0;
  for (int i = 0; i < field.size(); ++i) {
    if (!test(field[i])) field.SwapElements(kept++, i);
  }
  field.DeleteSubrange(kept, field.size() - kept);
}

// Holds the file's nodes, inputs and outputs, and fills the model's graph with any part of them.
class Cutter {
 public:
  Cutter(onnx::ModelProto& proto, const TensorSource& source, const ImportOptions& options)
      : proto_(proto), graph_(*proto.mutable_graph()), source_(source), options_(options) {
    const Functions within_limits(proto);
    whole_.mutable_node()->Swap(graph_.mutable_node());
    whole_.mutable_input()->Swap(graph_.mutable_input());
    whole_.mutable_output()->Swap(graph_.mutable_output());
    order_ = in_running_order(whole_.node());
    for (const auto* infos : {&graph_.value_info(), &whole_.output(), &whole_.input()}) {
      for (const ValueInfoProto& info : *infos) declared_[info.name()] = &info.type();
    }
    for (const ValueInfoProto& input : whole_.input()) inputs_.insert(input.name());
    for (const auto& dense : graph_.initializer()) weights_.insert(dense.name());
    for (const auto& sparse : graph_.sparse_initializer()) weights_.insert(sparse.values().name());
    for (const onnx::NodeProto* node : order_) computed_.insert(node->output().begin(), node->output().end());
    computed_.erase("");
  }

  CutBindings run(const ImportProgress& progress) && {
    for (const std::string& name : options_.start_at) require_tensor("--start-at", name);
    for (const std::string& name : options_.stop_at) require_tensor("--stop-at", name);
    Names starts = distinct(options_.start_at);
    Names stops = distinct(options_.stop_at);
    if (stops.empty()) {
      for (const ValueInfoProto& output : whole_.output()) stops.push_back(output.name());
    }
    const NameSet read = needed(starts, stops);
    for (const std::string& name : starts) {
      if (!read.contains(name)) misuse(fmt::format("--start-at {}: no output of the cut depends on it", name));
    }
    std::erase_if(starts, [&](const std::string& name) { return inputs_.contains(name) && !weights_.contains(name); });

    const std::vector<ValueInfoProto> ports = start_ports(starts, progress);
    const BoundInputs bound = bind_all(ports, options_);
    select(ports, stops);
    const auto is_dropped = [&](const std::string& name) { return !read.contains(name) || holds(starts, name); };
    erase_from(*graph_.mutable_initializer(), [&](const auto& dense) { return is_dropped(dense.name()); });
    erase_from(*graph_.mutable_sparse_initializer(), [&](const auto& any) { return is_dropped(any.values().name()); });
    result_.options = options_for_part(bound);
    result_.warnings.insert(result_.warnings.end(), bound.warnings.begin(), bound.warnings.end());
    return std::move(result_);
  }

 private:
  void require_tensor(std::string_view option, const std::string& name) const {
    if (computed_.contains(name) || inputs_.contains(name) || weights_.contains(name)) return;
    Names like;
    for (const onnx::NodeProto* node : order_) {
      for (const std::string& output : node->output()) {
        const bool is_like = node->name() == name || output.find(name) != std::string::npos;
        if (is_like && !output.empty() && like.size() < kMostSuggestions) like.push_back(output);
      }
    }
    misuse(fmt::format("{} {}: its graph has no such tensor, outside functions and branches{}", option, name,
                       like.empty() ? "" : fmt::format("; it has '{}'", fmt::join(like, "', '"))));
  }

  static bool makes(const onnx::NodeProto& node, const NameSet& wanted, const Names& starts) {
    return std::ranges::any_of(node.output(),
                               [&](const std::string& name) { return wanted.contains(name) && !holds(starts, name); });
  }

  // The tensors that are read on the way from the starts and the file's inputs to the stops.
  NameSet needed(const Names& starts, const Names& stops) const {
    NameSet names(stops.begin(), stops.end());
    for (const onnx::NodeProto* node : order_ | std::views::reverse) {
      if (!makes(*node, names, starts)) continue;
      for (const std::string_view name : names_read(*node)) {
        if (!name.empty()) names.insert(name);
      }
    }
    return names;
  }

  void select(const std::vector<ValueInfoProto>& ports, const Names& stops) {
    Names starts;
    for (const ValueInfoProto& port : ports) starts.push_back(port.name());
    const NameSet read = needed(starts, stops);
    graph_.clear_node();
    graph_.clear_input();
    graph_.clear_output();
    for (const ValueInfoProto& input : whole_.input()) {
      if (read.contains(input.name()) && !holds(starts, input.name())) *graph_.add_input() = input;
    }
    for (const ValueInfoProto& port : ports) *graph_.add_input() = port;
    for (const onnx::NodeProto* node : order_) {
      if (!makes(*node, read, starts)) continue;
      // A node that stays for another of its outputs must not define a start again.
      for (std::string& output : *(*graph_.add_node() = *node).mutable_output()) {
        if (!holds(starts, output)) continue;
        while (computed_.contains(output) || inputs_.contains(output) || weights_.contains(output)) output += " (cut)";
      }
    }
    for (const std::string& name : stops) {
      ValueInfoProto& output = *graph_.add_output();
      output.set_name(name);
      if (declared_.contains(name)) *output.mutable_type() = *declared_.at(name);
    }
  }

  // A size that varies gets a name, and a range in `ranges_`. One formula has one name, which is its variable's if it
  // is no more than that.
  TypeProto tensor_type(const std::string& tensor, DType dtype, const Dims& shape) {
    TypeProto type;
    type.mutable_tensor_type()->set_elem_type(traits_of(dtype).onnx);
    onnx::TensorShapeProto& sizes = *type.mutable_tensor_type()->mutable_shape();
    for (const Size& size : shape) {
      if (size.is_fixed()) {
        sizes.add_dim()->set_dim_value(size.fixed());
        continue;
      }
      const SizeVariable first = size.variables().front();
      const std::string own = size == Size::of(first) ? first.name : fmt::format("{}.{}", tensor, sizes.dim_size());
      const std::string& name = size_names_.emplace(size.text(), own).first->second;
      ranges_[name] = {std::max<int64_t>(size.low(), 0), size.high()};
      sizes.add_dim()->set_dim_param(name);
    }
    return type;
  }

  // With every input of the file, since one that is cut away may still give another its sizes.
  BoundInputs bind_all(const std::vector<ValueInfoProto>& ports, ImportOptions options) const {
    GraphProto all;
    const auto is_start = [&](const std::string& name) {
      return std::ranges::any_of(ports, [&](const ValueInfoProto& port) { return port.name() == name; });
    };
    for (const ValueInfoProto& input : whole_.input()) {
      if (is_start(input.name())) continue;
      *all.add_input() = input;
      if (weights_.contains(input.name())) all.add_initializer()->set_name(input.name());
    }
    for (const ValueInfoProto& port : ports) {
      *all.add_input() = port;
      if (options.shapes.contains(port.name()) || options.shape_ranges.contains(port.name())) continue;
      for (const std::string& name : size_names(port)) {
        if (ranges_.contains(name)) options.dim_ranges.emplace(name, ranges_.at(name));
      }
    }
    return bind_inputs(all, options);
  }

  // Without what names no input or size of these.
  template <typename Inputs>
  ImportOptions options_for(const Inputs& inputs) const {
    NameSet names;
    NameSet symbols;
    for (const ValueInfoProto& input : inputs) {
      names.insert(input.name());
      for (const auto& size : input.type().tensor_type().shape().dim()) symbols.insert(size.dim_param());
    }
    ImportOptions options = Cut().applied_to(options_);
    const auto is_foreign = [&](const auto& entry) { return !names.contains(entry.first); };
    std::erase_if(options.shapes, is_foreign);
    std::erase_if(options.constants, is_foreign);
    std::erase_if(options.values, is_foreign);
    std::erase_if(options.shape_ranges, is_foreign);
    const auto is_foreign_size = [&](const auto& entry) { return !symbols.contains(entry.first); };
    std::erase_if(options.dims, is_foreign_size);
    std::erase_if(options.dim_ranges, is_foreign_size);
    std::erase_if(options.typical, is_foreign_size);
    return options;
  }

  // Writes the sizes that are settled into the selected part's inputs, and gives the options for the rest.
  ImportOptions options_for_part(const BoundInputs& bound) {
    for (ValueInfoProto& input : *graph_.mutable_input()) {
      const auto found = std::ranges::find(bound.inputs, input.name(), &BoundInput::name);
      if (found != bound.inputs.end() && found->shape)
        *input.mutable_type() = tensor_type(input.name(), found->dtype, *found->shape);
    }
    ImportOptions options = options_for(graph_.input());
    options.shapes.clear();
    options.shape_ranges.clear();
    for (const ValueInfoProto& input : graph_.input()) {
      for (const std::string& name : size_names(input)) {
        if (ranges_.contains(name)) options.dim_ranges[name] = ranges_.at(name);
      }
    }
    return options;
  }

  // None if that part is at fault, which may be why it is cut away.
  std::optional<ImportedModel> import_before(const Names& starts, const ImportProgress& progress) {
    try {
      const BoundInputs bound = bind_all({}, options_for(whole_.input()));
      select({}, starts);
      ImportOptions options = options_for_part(bound);
      options.states.clear();
      return import_model(proto_, source_, std::move(options), progress);
    } catch (const UserError&) {
      return std::nullopt;
    }
  }

  std::vector<ValueInfoProto> start_ports(const Names& starts, const ImportProgress& progress) {
    std::vector<ValueInfoProto> ports(starts.size());
    if (starts.empty()) return ports;
    const std::optional<ImportedModel> before = import_before(starts, progress);
    if (before) result_.open_before = before->unbound;
    for (size_t i = 0; i < starts.size(); ++i) {
      const TensorId tensor = before ? before->flow.outputs[i].tensor : TensorId();
      ports[i].set_name(starts[i]);
      if (!tensor.valid()) {
        *ports[i].mutable_type() = stated_type(starts[i]);
        continue;
      }
      Dims shape = before->flow[tensor].shape;
      const auto is_from_data = [&](const Size& size) { return before->flow.control.has_inner_variable(size); };
      if (std::ranges::any_of(shape, is_from_data)) {
        TypeProto& type = *ports[i].mutable_type() =
            declared_.contains(starts[i]) ? *declared_.at(starts[i]) : TypeProto();
        type.mutable_tensor_type()->set_elem_type(traits_of(before->flow[tensor].dtype).onnx);
        continue;
      }
      const auto over_whole_range = [&](const SizeVariable& own) { return Size::of(before->variables[own.number]); };
      for (Size& size : shape) size = size.substitute(over_whole_range);
      *ports[i].mutable_type() = tensor_type(starts[i], before->flow[tensor].dtype, shape);
    }
    return ports;
  }

  TypeProto stated_type(const std::string& name) {
    TypeProto type = declared_.contains(name) ? *declared_.at(name) : TypeProto();
    const bool is_other = type.value_case() != TypeProto::VALUE_NOT_SET && !type.has_tensor_type();
    if (is_other || type.tensor_type().elem_type() != onnx::TensorProto::UNDEFINED) return type;
    std::optional<DType> dtype;
    for (const auto* given : {&options_.values, &options_.constants}) {
      if (given->contains(name)) dtype = given->at(name).dtype();
    }
    for (const onnx::NodeProto* node : order_) {
      const bool gives_indices = node->op_type() == "NonZero" || node->op_type() == "NonMaxSuppression";
      if (gives_indices && std::ranges::count(node->output(), name) > 0) dtype = DType::Int64;
    }
    if (!dtype && (options_.shapes.contains(name) || options_.shape_ranges.contains(name))) {
      result_.warnings.push_back(fmt::format("nothing gives the type of '{}', so it is taken for float32", name));
    }
    type.mutable_tensor_type()->set_elem_type(traits_of(dtype.value_or(DType::Float32)).onnx);
    return type;
  }

  const onnx::ModelProto& proto_;
  GraphProto& graph_;
  const TensorSource& source_;
  const ImportOptions& options_;
  GraphProto whole_;
  std::vector<const onnx::NodeProto*> order_;
  std::unordered_map<std::string, const TypeProto*> declared_;
  std::unordered_set<std::string> inputs_, weights_, computed_;
  std::map<std::string, std::string> size_names_;  // by the text of a formula
  std::map<std::string, Interval> ranges_;
  CutBindings result_;
};

}  // namespace

CutBindings cut_model(onnx::ModelProto& proto, const TensorSource& source, const ImportOptions& options,
                      const ImportProgress& progress) {
  return Cutter(proto, source, options).run(progress);
}

ImportedModel import_part(onnx::ModelProto& proto, const TensorSource& source, const ImportOptions& options,
                          const ImportProgress& progress) {
  if (Cut::of(options).empty()) return import_model(proto, source, options, progress);
  const CutBindings cut = cut_model(proto, source, options, progress);
  ImportedModel model;
  try {
    model = import_model(proto, source, cut.options, progress);
  } catch (const UserError& error) {
    if (cut.warnings.empty()) throw;
    throw UserError(fmt::format("{} ({})", error.what(), fmt::join(cut.warnings, "; ")), error.kind());
  }
  model.warnings = cut.warnings;
  // The sizes of the file's own inputs are the ones that a user knows, and the starts' follow from them.
  const auto is_of_start = [&](const UnboundSize& size) { return holds(options.start_at, size.input); };
  if (cut.open_before.empty() || std::ranges::none_of(model.unbound, is_of_start)) return model;
  std::erase_if(model.unbound, [&](const UnboundSize& size) {
    return std::ranges::count(cut.open_before, size.input, &UnboundSize::input) > 0 || is_of_start(size);
  });
  model.unbound.insert(model.unbound.begin(), cut.open_before.begin(), cut.open_before.end());
  return model;
}

}  // namespace tilesmith
