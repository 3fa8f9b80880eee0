#include "opening.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <functional>

#include "base/shell_word.h"
#include "contradictions.h"
#include "open_sizes.h"
#include "session/cut_offers.h"
#include "session/precision.h"
#include "session/samples.h"
#include "session/size_options.h"
#include "session/typed_value.h"
#include "terminal.h"

namespace tilesmith::cli {
namespace {

namespace fs = std::filesystem;

// So that a short word of a name, such as "add", is not taken for hexadecimal digits.
constexpr size_t kShortestKey = 4;

// The values of an option by name. The last for a name counts.
template <typename Value>
class Choices {
 public:
  explicit Choices(std::string_view option) : option_(option) {}

  void set(const std::string& name, Value value, const std::string& word) {
    if (all.contains(name) && all.at(name) != value) {
      warn_of_contradiction(fmt::format("{} {}", option_, word), fmt::format("{} {}", option_, words_.at(name)));
    }
    all[name] = std::move(value);
    words_[name] = word;
  }

  std::map<std::string, Value> all;

 private:
  std::string_view option_;
  std::map<std::string, std::string> words_;
};

template <typename Value>
std::map<std::string, Value> sizes_of(const Words& words, Result<Value> (*parse)(std::string_view),
                                      std::string_view option, std::string_view form) {
  Choices<Value> values(option);
  for (const std::string& word : words) {
    const size_t sign = word.rfind('=');
    if (sign == std::string::npos) misuse("{0} {1}: write it as in {0} {2}", option, word, form);
    const Result<Value> value = parse(std::string_view(word).substr(sign + 1));
    if (!value) misuse("{0} {1}: {3}; write it as in {0} {2}", option, word, form, value.reason());
    values.set(word.substr(0, sign), *value, word);
  }
  return values.all;
}

// A name and a path may both hold '=', so the one to split at is the first that leaves a file.
size_t split_of(const std::string& word) {
  std::error_code ignored;
  for (size_t sign = word.find('='); sign != std::string::npos; sign = word.find('=', sign + 1)) {
    if (fs::exists(word.substr(sign + 1), ignored)) return sign;
  }
  return fs::exists(word, ignored) ? std::string::npos : word.find('=');
}

// A file with no name is for the tensor that has its position among `names`.
NamedTensors tensors_of(const Words& words, std::string_view option, const std::function<Words()>& names) {
  Choices<TensorData> tensors(option);
  for (size_t position = 0; position < words.size(); ++position) {
    const std::string& word = words[position];
    const size_t sign = split_of(word);
    const Words known = sign == std::string::npos ? names() : Words();
    if (sign == std::string::npos && position >= known.size()) misuse("{0} {1}: write {0} NAME=FILE", option, word);
    const std::string name = sign == std::string::npos ? known[position] : word.substr(0, sign);
    tensors.set(name, read_tensor_file(word.substr(sign + 1)), word);
  }
  return tensors.all;
}

// NAME=NUMBERS takes its type from the model, unless a file has that name.
NamedTensors constants_of(const Arguments& arguments, const OpenOptions& options) {
  Choices<TensorData> tensors("--const");
  std::vector<ModelPtr> models;
  for (const std::string& word : arguments.constants) {
    const size_t sign = split_of(word);
    if (sign == std::string::npos) misuse("--const {}: write --const NAME=FILE", word);
    const std::string name = word.substr(0, sign), value = word.substr(sign + 1);
    std::error_code ignored;
    if (fs::exists(value, ignored) || !is_typed_value(value) || arguments.models.empty()) {
      tensors.set(name, read_tensor_file(value), word);
      continue;
    }
    if (models.empty()) models = open_models(arguments.models, options);
    const auto has_it = [&](const ModelPtr& model) { return std::ranges::count(input_names(*model), name) > 0; };
    tensors.set(name, typed_value(**std::find_if(models.begin(), models.end() - 1, has_it), name, value), word);
  }
  return tensors.all;
}

RememberedSizes given_sizes(const Arguments& arguments) {
  RememberedSizes sizes{.typical = sizes_of(arguments.typical, parse_typical_sizes, "--typical", "length=16,128")};
  for (const auto& [input, shape] : sizes_of(arguments.shapes, parse_ranged_shape, "--shape", "input=1x3x224x224")) {
    set_shape(sizes, input, shape);
  }
  for (const auto& [name, range] : sizes_of(arguments.dims, parse_size_range, "--dim", "batch=1")) {
    set_dim(sizes, name, range);
  }
  Choices<std::string> states("--state");
  for (const std::string& word : arguments.states) {
    const auto state = parse_state(word);
    if (!state) misuse("--state {}: {}; write it as in --state 'present.*=past.*'", word, state.reason());
    states.set(state->first, state->second, word);
  }
  sizes.states.assign(states.all.begin(), states.all.end());
  return sizes;
}

Bounds bounds_of(const Words& words) {
  Choices<int64_t> given("--bound");
  for (const std::string& word : words) {
    const size_t sign = word.rfind('=');
    const Result<Interval> value = parse_size_range(std::string_view(word).substr(sign + 1));
    if (!value || value->low != value->high || value->low < 1 || value->low > kLargestSizeVariable || sign == 0) {
      misuse("--bound {}: give a whole number from 1 to {}, as in --bound 1000 or --bound boxes=1000", word,
             kLargestSizeVariable);
    }
    given.set(sign == std::string::npos ? "" : word.substr(0, sign), value->low, word);
  }
  const auto general = given.all.extract("");
  return {general ? general.mapped() : kDefaultBound, given.all};
}

OpenOptions options_of(const Arguments& arguments) {
  OpenOptions options{with_sizes({}, given_sizes(arguments))};
  for (const auto& [name, value] : sizes_of(arguments.at, parse_size_range, "--at", "length=64")) {
    if (value.low != value.high) misuse("--at {}={}: give one value", name, range_text(value));
    options.at[name] = value.low;
  }
  options.bindings.bounds = bounds_of(arguments.bounds);
  options.bindings.start_at = arguments.start_at;
  options.bindings.stop_at = arguments.stop_at;
  rank_sizes_by_position(arguments, options.bindings);
  options.fuse = !arguments.no_fuse;
  options.precision = arguments.precision;
  options.weight_budget = arguments.weight_budget;
  options.bindings.constants = constants_of(arguments, options);
  return options;
}

// A bar on a terminal, and elsewhere a line now and then.
class OpeningProgress {
 public:
  explicit OpeningProgress(const Arguments& arguments) : arguments_(arguments), live_(arguments) {}

  void operator()(std::string_view activity, int64_t done, int64_t total) {
    if (live_.is_live()) return live_.draw_progress(activity, done, total);
    const auto now = std::chrono::steady_clock::now();
    if (now < next_line_) return;
    print_notice(arguments_, fmt::format("{}, at node {} of {}", activity, done, total));
    next_line_ = now + std::chrono::seconds(5);
  }

 private:
  const Arguments& arguments_;
  LiveText live_;
  std::chrono::steady_clock::time_point next_line_;
};

std::vector<ModelPtr> opened(const Arguments& arguments, const Words& sources, const OpenOptions& options) {
  OpeningProgress progress(arguments);
  return open_models(sources, options, std::ref(progress));
}

// The list of what is unsupported ends with the cuts that leave it out.
void require_complete(const Model& model) {
  try {
    model.require_complete();
  } catch (const UserError& error) {
    std::string message = error.what();
    for (const CutOffer& offer : offer_cuts(model)) {
      Words words = offer.cut.words();
      for (const std::string& name : offer.unknown_shapes) words.insert(words.end(), {"--shape", name + "=NxN..."});
      for (std::string& word : words) word = shell_word(word);
      message +=
          fmt::format("\nTo open only {}, {}:\n  {}", offer.summary,
                      Cut::of(model.options.bindings).empty() ? "add" : "change the cut to", fmt::join(words, " "));
    }
    throw UserError(message, error.kind());
  }
}

std::vector<ModelPtr> admitted(const Arguments& arguments, const OpenOptions& options) {
  warn_of_overridden(options.bindings.constants, "--const", options.bindings.values, "--input");
  const std::vector<ModelPtr> models = opened(arguments, arguments.models, options);
  for (const ModelPtr& model : models) {
    for (const std::string& warning : model->imported ? model->imported->warnings : Words()) print_warning(warning);
  }
  require_sizes(arguments, models);
  for (const ModelPtr& model : models) {
    if (const auto notice = precision_notice(*model, arguments.settings)) print_notice(arguments, *notice);
    if (!model->imported) continue;
    if (!arguments.partial) require_complete(*model);
    for (const std::string& notice : model->imported->notices) {
      print_notice(arguments, fmt::format("{}: {}", model->source, notice));
    }
    for (const std::string& cause : model->imported->unsupported) {
      print_notice(arguments, fmt::format("{}: left out as unsupported: {}", model->source, cause));
    }
  }
  return models;
}

// With the inputs' values as samples, so that the tasks serve other values too.
std::vector<ModelPtr> observed(const Arguments& arguments, OpenOptions options) {
  options.bindings.values_are_samples = true;
  std::vector<ModelPtr> models = carrying_inputs(admitted(arguments, options), options.bindings.values);
  for (ModelPtr& model : models) {
    if (!model->program.control || options.bindings.values.empty()) continue;
    model = observed_on(Session(arguments.settings), model, options.bindings.values);
  }
  return models;
}

}  // namespace

std::vector<ModelPtr> open_all(const Arguments& arguments) {
  OpenOptions options = options_of(arguments);
  const auto names = [&] { return input_names(*opened(arguments, {arguments.models.front()}, options).front()); };
  options.bindings.values = tensors_of(arguments.inputs, "--input", names);
  try {
    return observed(arguments, options);
  } catch (const UserError& error) {
    // Fixing the inputs that decide shapes, as `run` does, needs no bounds.
    const auto is_plain = [](const ModelPtr& model) { return model->is_complete() && !model->program.control; };
    if (options.bindings.values.empty() || !arguments.bounds.empty() ||
        !std::ranges::all_of(opened(arguments, arguments.models, options), is_plain)) {
      throw;
    }
    const std::vector<ModelPtr> models = carrying_inputs(admitted(arguments, options), options.bindings.values);
    print_notice(arguments, fmt::format("The inputs that decide shapes are fixed. As data: {}", error.what()));
    return models;
  }
}

ModelPtr open_as_it_is(const Arguments& arguments) {
  const ModelPtr model = opened(arguments, arguments.models, options_of(arguments)).front();
  for (const std::string& warning : model->imported ? model->imported->warnings : Words()) print_warning(warning);
  return model;
}

ModelWithData open_with_data(const Arguments& arguments, bool is_sample) {
  OpenOptions options = options_of(arguments);
  options.bindings.values_are_samples = is_sample;
  ModelPtr unbound;  // opened only if its names are needed
  const auto named = [&]() -> const Model& {
    return *(unbound ? unbound : unbound = opened(arguments, arguments.models, options).front());
  };

  TestData data{tensors_of(arguments.inputs, "--input", [&] { return input_names(named()); }),
                tensors_of(arguments.expected, "--expect", [&] { return output_names(named()); })};
  if (!arguments.data_folder.empty()) {
    TestData in_folder = read_test_data(arguments.data_folder, named());
    warn_of_overridden(data.inputs, "--input", in_folder.inputs, "--data");
    warn_of_overridden(data.outputs, "--expect", in_folder.outputs, "--data");
    data.inputs.merge(in_folder.inputs);
    data.outputs.merge(in_folder.outputs);
  }
  unbound.reset();
  options.bindings.values = data.inputs;
  return {admitted(arguments, options).front(), data};
}

bool names_task(const std::string& text, const std::string& key, const std::string& name) {
  return (text.size() >= kShortestKey && key.starts_with(text)) || name.find(text) != std::string::npos;
}

void notice_missing_store(const Arguments& arguments) {
  std::error_code ignored;
  const fs::path& store = arguments.settings.store;
  if (!store.empty() && !fs::exists(store, ignored)) print_notice(arguments, store.string() + " does not exist yet.");
}

}  // namespace tilesmith::cli
