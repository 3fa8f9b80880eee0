// RNN, GRU and LSTM. One product applies the input weights to every time step. Each step is then a product with the
// state and an element-wise cell. Those are the body of a loop, so nothing grows with the sequence.
#include <algorithm>

#include "graph/control_builder.h"
#include "graph/quantization.h"
#include "ops/activations.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"
#include "ops/products.h"
#include "ops/quantized_operands.h"

namespace tilesmith {
namespace {

using namespace formula;
using Formula = std::function<Expr(const Expr&)>;
using State = std::vector<Array>;  // the hidden state, then an LSTM's cell state; each is batch x hidden
using Step = std::function<State(const Size& time, const State&)>;

// So few steps are written out, as calls of the same tasks at other offsets, and leave the model straight.
constexpr int64_t kMostWrittenSteps = 64;

enum Input {
  kSequence,
  kInputWeights,
  kStateWeights,
  kBiases,
  kLengths,
  kInitialState,
  kPeepholes = 7,
  kInputScale,
  kStateScale = 10
};

// DynamicQuantizeLSTM's weights are bytes, with the gates along their last dimension. A zero point follows each scale.
bool is_quantized(const OpContext& op) { return is_integer(op.input(kStateWeights).dtype); }

int64_t hidden_size(const OpContext& op) { return op.input(kStateWeights).shape[is_quantized(op) ? 1 : 2].fixed(); }

// `x` without its first dimension, at `position` there.
Array entry(OpContext& op, const Array& x, const Size& position) {
  return op.reshape(op.slice(x, 0, position, 1), Dims(x.shape.begin() + 1, x.shape.end()));
}

// One direction of a layer. Weights and biases hold the gates side by side.
class Direction {
 public:
  Direction(OpContext& op, Array sequence, int number, std::vector<Formula> activations)
      : op_(op), sequence_(std::move(sequence)), number_(number), activations_(std::move(activations)) {}

  int64_t hidden() const { return hidden_size(op_); }
  int64_t gates() const { return op_.input(kStateWeights).shape[is_quantized(op_) ? 2 : 1].fixed() / hidden(); }
  Array parameter(int position) const { return entry(op_, op_.input(position), number_); }

  // hidden x (count * hidden).
  Array state_weights(int64_t first, int64_t count) const {
    if (is_quantized(op_)) return centred_weights(kStateWeights, kStateScale);
    return op_.transpose(op_.slice(parameter(kStateWeights), 0, first * hidden(), count * hidden()), {1, 0});
  }

  // The input's biases for each gate, and then the state's.
  Array biases(int64_t first, int64_t count) const {
    if (!op_.has_input(kBiases)) return op_.expand(op_.scalar(sequence_.dtype, 0), {count * hidden()});
    return op_.slice(parameter(kBiases), 0, first * hidden(), count * hidden());
  }

  // time x batch x (gates * hidden): what the gates get from the input, with its biases and `state_biases`.
  Array projected(const Array& state_biases) const {
    const Array weights = is_quantized(op_) ? centred_weights(kInputWeights, kInputScale)
                                            : op_.transpose(parameter(kInputWeights), {1, 0});
    const Array product = times(sequence_, weights, kInputScale);
    return op_.apply(Op::Add, {product, op_.apply(Op::Add, {biases(0, gates()), state_biases})});
  }
  Array projected() const { return projected(biases(gates(), gates())); }

  Array recur(const Array& state, const Array& weights, const Array& addend) const {
    return op_.apply(Op::Add, {times(state, weights, kStateScale), addend});
  }

  // `body` is given a way to read gate g of any tensor that has gates side by side, at the point being computed.
  using GateReader = std::function<Expr(const Array&, int64_t gate)>;
  Array cell(std::string name, const std::function<Expr(const GateReader&)>& body) const {
    return op_.compute(std::move(name), {sequence_.shape[1], hidden()}, [&](Stage&, const Indices& at) {
      return body([&](const Array& x, int64_t gate) { return x.broadcast({at[0], at[1] + gate * hidden()}); });
    });
  }

  Expr activate(int which, const Expr& x) const { return activations_[which](x); }
  Expr gate(int which, const Expr& x) const {
    return activate(which, op_.has("clip") ? clamped(x, -op_.real("clip"), op_.real("clip")) : x);
  }

 private:
  Array centred_weights(int position, int scale) const {
    const Array values = parameter(position);
    return centred(op_, values, parameter(scale + 1));
  }

  Array times(const Array& x, const Array& weights, int scale) const {
    if (!is_quantized(op_)) return op_.call("MatMul", {x, weights});
    const QuantizedArray bytes = dynamically_quantized(op_, x);
    const Array sums = matmul_product(op_, centred(op_, bytes.values, bytes.zero_point), weights);
    return rescaled(op_, sums, op_.apply(Op::Mul, {bytes.scale.value(), parameter(scale)}));
  }

  OpContext& op_;
  Array sequence_;
  int number_;
  std::vector<Formula> activations_;
};

Step rnn_step(OpContext& op, const Direction& layer) {
  return [&, inputs = layer.projected(), weights = layer.state_weights(0, 1)](const Size& time, const State& state) {
    const Array sums = layer.recur(state[0], weights, entry(op, inputs, time));
    return State{op.map("rnn", {sums}, [&](const Elements& e) { return layer.gate(0, e[0]); })};
  };
}

// The gates are update, reset and candidate.
Expr gru_blend(const Direction& layer, const Expr& update_sum, const Expr& candidate_sum, const Expr& old) {
  const Expr update = layer.gate(0, update_sum);
  return (1 - update) * layer.gate(1, candidate_sum) + update * old;
}

Step gru_step(OpContext& op, const Direction& layer) {
  const int64_t hidden = layer.hidden();
  const Array inputs = layer.projected();
  const Array gate_weights = layer.state_weights(0, 2);
  const Array candidate_weights = layer.state_weights(2, 1);
  return [=, &op, &layer](const Size& time, const State& state) {
    const Array now = entry(op, inputs, time);
    const Array sums = layer.recur(state[0], gate_weights, op.slice(now, 1, 0, 2 * hidden));
    const Array reset =
        layer.cell("reset", [&](const auto& read) { return layer.gate(0, read(sums, 1)) * read(state[0], 0); });
    const Array candidate = layer.recur(reset, candidate_weights, op.slice(now, 1, 2 * hidden, hidden));
    return State{layer.cell("gru", [&](const auto& read) {
      return gru_blend(layer, read(sums, 0), read(candidate, 0), read(state[0], 0));
    })};
  };
}

// With linear_before_reset one product serves all three gates, but the candidate's input is added after the reset.
Step gru_step_with_late_reset(OpContext& op, const Direction& layer) {
  const Array inputs = layer.projected(op.scalar(op.input(kSequence).dtype, 0));
  const Array weights = layer.state_weights(0, 3);
  const Array biases = layer.biases(3, 3);
  return [=, &op, &layer](const Size& time, const State& state) {
    const Array now = entry(op, inputs, time);
    const Array sums = layer.recur(state[0], weights, biases);
    return State{layer.cell("gru", [&](const auto& read) {
      const Expr reset = layer.gate(0, read(now, 1) + read(sums, 1));
      return gru_blend(layer, read(now, 0) + read(sums, 0), read(now, 2) + reset * read(sums, 2), read(state[0], 0));
    })};
  };
}

// The gates are input, output, forget and candidate. The first three may see the cell state through peepholes.
Step lstm_step(OpContext& op, const Direction& layer) {
  const Array inputs = layer.projected();
  const Array weights = layer.state_weights(0, 4);
  const std::optional<Array> peepholes =
      op.has_input(kPeepholes) ? std::optional(layer.parameter(kPeepholes)) : std::nullopt;
  return [=, &op, &layer](const Size& time, const State& state) {
    const Array sums = layer.recur(state[0], weights, entry(op, inputs, time));
    const auto gate = [&](const Direction::GateReader& read, int number, const Expr& memory) {
      return layer.gate(0, peepholes ? read(sums, number) + read(*peepholes, number) * memory : read(sums, number));
    };
    const Array memory = layer.cell("lstm_cell", [&](const auto& read) {
      const Expr old = read(state[1], 0);
      const Expr input = gate(read, 0, old);
      return (op.flag("input_forget") ? 1 - input : gate(read, 2, old)) * old + input * layer.gate(1, read(sums, 3));
    });
    const Array output = layer.cell("lstm_output", [&](const auto& read) {
      const Expr now = read(memory, 0);
      return gate(read, 1, now) * layer.activate(2, now);
    });
    return State{output, memory};
  };
}

struct LayerKind {
  int64_t gates;
  int states;
  std::vector<std::string> activations;  // the defaults for one direction
  Step (*make_step)(OpContext&, const Direction&);
  bool has_byte_weights = false;
};

// For each direction. Only the functions that have a parameter take one from activation_alpha or activation_beta.
std::vector<std::vector<Formula>> read_activations(const OpContext& op, const LayerKind& kind, int directions) {
  const size_t each = kind.activations.size();
  std::vector<std::string> names = kind.activations;
  names.insert(names.end(), kind.activations.begin(), kind.activations.end());
  names = op.get<std::vector<std::string>>("activations", names);
  if (names.size() < each * directions) fail("there are {} activations, not {}", names.size(), each * directions);
  std::vector<float> alphas = op.get<std::vector<float>>("activation_alpha", std::vector<float>());
  std::vector<float> betas = op.get<std::vector<float>>("activation_beta", std::vector<float>());
  const auto take = [](std::vector<float>& values, const Activation::Parameter& parameter) {
    if (parameter.attribute.empty() || values.empty()) return parameter.fallback;
    const float value = values.front();
    values.erase(values.begin());
    return value;
  };
  std::vector<std::vector<Formula>> formulas(directions);
  for (size_t i = 0; i < each * directions; ++i) {
    const Activation& activation = recurrent_activation(names[i]);
    formulas[i / each].emplace_back(
        [&activation, alpha = take(alphas, activation.first), beta = take(betas, activation.second)](const Expr& x) {
          return activation.formula(x, alpha, beta);
        });
  }
  return formulas;
}

void check_byte_weights(OpContext& op, int position, int scale, const Dims& shape, std::string_view what) {
  const Array& weights = op.input(position);
  if (weights.dtype != DType::Int8 && weights.dtype != DType::UInt8) {
    fail("{} must hold int8 or uint8, not {}", what, to_string(weights.dtype));
  }
  require_shape(op, weights, shape, what);
  require_same_type({weights, op.input(scale + 1)});
  const Dims expected = op.float_input(scale).rank() == 1 ? Dims{shape[0]} : Dims{shape[0], shape[2]};
  require_shape(op, op.input(scale), expected, fmt::format("the scale of {}", what));
  require_shape(op, op.input(scale + 1), expected, fmt::format("the zero point of {}", what));
}

void check_parameters(OpContext& op, const LayerKind& kind, const Array& sequence, int64_t directions) {
  require_rank(kind.has_byte_weights ? op.input(kStateWeights) : op.float_input(kStateWeights), 3, 3, "R");
  const int64_t hidden = hidden_size(op);
  if (hidden < 1 || op.integer("hidden_size", hidden) != hidden) fail("hidden_size does not match the shape of R");
  const int64_t width = kind.gates * hidden;
  if (kind.has_byte_weights) {
    check_byte_weights(op, kInputWeights, kInputScale, {directions, sequence.shape[2], width}, "W");
    check_byte_weights(op, kStateWeights, kStateScale, {directions, hidden, width}, "R");
  } else {
    require_shape(op, op.float_input(kInputWeights), {directions, width, sequence.shape[2]}, "W");
    require_shape(op, op.input(kStateWeights), {directions, width, hidden}, "R");
  }
  if (op.has_input(kBiases)) require_shape(op, op.float_input(kBiases), {directions, 2 * width}, "B");
  if (op.has_input(kLengths)) require_shape(op, index_input(op, kLengths), {sequence.shape[1]}, "sequence_lens");
  if (op.has_input(kPeepholes)) require_shape(op, op.float_input(kPeepholes), {directions, 3 * hidden}, "P");
}

// time x batch x 1: whether a step is within its sequence's length. Nothing if all are.
std::optional<Array> running_steps(OpContext& op, const Array& sequence) {
  if (!op.has_input(kLengths)) return std::nullopt;
  const Array running =
      op.compute("running", {sequence.shape[0], sequence.shape[1], 1}, [&](Stage&, const Indices& at) {
        return less(axis_value(at[0]), cast(DType::Int64, op.input(kLengths).at({at[1]})));
      });
  const std::optional<TensorData> known = op.known(running);
  if (known && std::ranges::count(known->values<uint8_t>(), 0) == 0) return std::nullopt;
  return running;
}

// Each of these gives the hidden state after each step, as time x 1 x batch x hidden, and leaves the last in `state`.
Array written_out(OpContext& op, const Step& step, State& state, int64_t steps, bool reverse) {
  const Dims shape = {1, 1, state[0].shape[0], state[0].shape[1]};
  if (steps == 0) return op.slice(op.reshape(state[0], shape), 0, 0, 0);
  std::vector<Array> outputs(steps);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t time = reverse ? steps - 1 - i : i;
    state = step(time, state);
    outputs[time] = op.reshape(state[0], shape);
  }
  return op.concat(outputs, 0);
}

Array repeated(OpContext& op, const Step& step, State& state, const Size& steps, bool reverse) {
  const LoopForm form{steps, {}, state, {reverse}};
  state = ControlBuilder(op).repeat(form, [&](const Size& trip, const State& before) {
    const State next = step(reverse ? steps - 1 - trip : trip, before);
    return Trip{{}, next, {next[0]}};
  });
  const Array all = state.back();
  state.pop_back();
  return op.reshape(all, {all.shape[0], 1, all.shape[1], all.shape[2]});
}

// Past a sequence's length its state stays as it is, and its output is zero.
Array take_steps(OpContext& op, const Step& plain, State& state, const Size& steps, bool reverse,
                 const std::optional<Array>& running) {
  const Step step = [&](const Size& time, const State& before) {
    State next = plain(time, before);
    for (size_t s = 0; running && s < next.size(); ++s) {
      next[s] = op.call("Where", {entry(op, *running, time), next[s], before[s]});
    }
    return next;
  };
  const Array all = steps.is_fixed() && steps.fixed() <= kMostWrittenSteps
                        ? written_out(op, step, state, steps.fixed(), reverse)
                        : repeated(op, step, state, steps, reverse);
  if (!running) return all;
  return op.call("Where", {op.reshape(*running, {steps, 1, all.shape[2], 1}), all, op.scalar(all.dtype, 0)});
}

void recurrent_layer(OpContext& op, const LayerKind& kind) {
  const std::string direction = op.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = direction == "bidirectional" ? 2 : 1;
  const int64_t layout = op.integer("layout", 0);
  if (layout != 0 && layout != 1) unsupported("layout = {}", layout);
  // Layout 1 has the batch first.
  const auto turned = [&](const Array& x) {
    require_rank(x, 3, 3, "the input or a state");
    return layout == 1 ? op.transpose(x, {1, 0, 2}) : x;
  };
  const Array sequence = turned(op.float_input(kSequence));
  check_parameters(op, kind, sequence, directions);
  const std::vector<std::vector<Formula>> activations = read_activations(op, kind, directions);
  const std::optional<Array> running = running_steps(op, sequence);
  const Dims states_shape = {directions, sequence.shape[1], hidden_size(op)};

  std::vector<Array> outputs;
  std::vector<std::vector<Array>> last_states(kind.states);
  for (int d = 0; d < directions; ++d) {
    State state;
    for (int position = kInitialState; position < kInitialState + kind.states; ++position) {
      const Array initial = op.has_input(position) ? turned(op.float_input(position))
                                                   : op.expand(op.scalar(sequence.dtype, 0), states_shape);
      require_shape(op, initial, states_shape, "an initial state");
      state.push_back(entry(op, initial, d));
    }
    const Direction layer(op, sequence, d, activations[d]);
    outputs.push_back(
        take_steps(op, kind.make_step(op, layer), state, sequence.shape[0], d == 1 || direction == "reverse", running));
    for (int s = 0; s < kind.states; ++s)
      last_states[s].push_back(op.reshape(state[s], {1, states_shape[1], states_shape[2]}));
  }
  const Array y = op.concat(outputs, 1);
  op.set_output(layout == 1 ? op.transpose(y, {2, 0, 1, 3}) : y);
  for (int s = 0; s < kind.states; ++s) op.set_output(1 + s, turned(op.concat(last_states[s], 0)));
}

void rnn(OpContext& op) { recurrent_layer(op, {1, 1, {"Tanh"}, rnn_step}); }

void gru(OpContext& op) {
  recurrent_layer(op,
                  {3, 1, {"Sigmoid", "Tanh"}, op.flag("linear_before_reset") ? gru_step_with_late_reset : gru_step});
}

void lstm(OpContext& op) { recurrent_layer(op, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step}); }

void quantized_lstm(OpContext& op) { recurrent_layer(op, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step, true}); }

// output_sequence, before opset 7, only says whether the node lists its first output.
constexpr Operator kOperators[] = {
    {"RNN", 1, rnn, "activation_alpha activation_beta activations clip direction hidden_size layout output_sequence"},
    {"GRU", 1, gru,
     "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset "
     "output_sequence"},
    {"LSTM", 1, lstm,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout output_sequence"},
    {"com.microsoft.DynamicQuantizeLSTM", 1, quantized_lstm,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return kOperators; }

}  // namespace tilesmith
