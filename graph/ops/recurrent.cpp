// RNN, GRU and LSTM, unrolled in time. The inputs of all steps are projected in one product.
#include <deque>

#include "graph/ops/activations.hpp"
#include "graph/ops/common.hpp"

namespace roost::graph::ops {
namespace {

using Function = std::function<Val(Val)>;

/// One direction of a layer.
struct Cell {
  std::int64_t size = 0;
  Val weights;    ///< [size, gates * size], for the hidden state
  Val bias;       ///< [gates * size], likewise
  Val peepholes;  ///< [3 * size], or null
  std::span<const Function> functions;
  std::optional<double> clip;
  /// linear_before_reset of a GRU, or input_forget of an LSTM.
  bool is_variant = false;

  [[nodiscard]] Val gate(Val all, int index, int count = 1) const {
    return slice(all, -1, index * size, count * size);
  }
  [[nodiscard]] Val activate(int function, Val x) const {
    return functions[function](clip ? clamp(x, -*clip, *clip) : x);
  }
};

/// The hidden state, and an LSTM's cell state; each [batch, size].
using State = Vals;

State rnn_step(const Cell& cell, Val input, const State& state) {
  return {cell.activate(0, matmul(state[0], cell.weights) + cell.bias + input)};
}

State gru_step(const Cell& cell, Val input, const State& state) {
  const auto project = [&](Val x, int gate, int count) {
    return matmul(x, cell.gate(cell.weights, gate, count)) + cell.gate(cell.bias, gate, count);
  };
  const Val hidden = project(state[0], 0, cell.is_variant ? 3 : 2);
  const Val update = cell.activate(0, cell.gate(input, 0) + cell.gate(hidden, 0));
  const Val reset = cell.activate(0, cell.gate(input, 1) + cell.gate(hidden, 1));
  const Val past = cell.is_variant ? reset * cell.gate(hidden, 2) : project(reset * state[0], 2, 1);
  return {(1 - update) * cell.activate(1, cell.gate(input, 2) + past) + update * state[0]};
}

State lstm_step(const Cell& cell, Val input, const State& state) {
  const Val all = matmul(state[0], cell.weights) + cell.bias + input;
  const auto gate = [&](int index, Val memory) {
    const Val x = cell.gate(all, index);
    return cell.activate(0, cell.peepholes ? x + cell.gate(cell.peepholes, index) * memory : x);
  };
  const Val admit = gate(0, state[1]);
  const Val keep = cell.is_variant ? 1 - admit : gate(2, state[1]);
  const Val memory = keep * state[1] + admit * cell.activate(1, cell.gate(all, 3));
  return {gate(1, memory) * cell.functions[2](memory), memory};
}

struct Kind {
  State (*step)(const Cell&, Val input, const State&);
  int gates;
  int states;
  Strings activations;
  bool is_variant = false;
};

/// Those of every direction. Each takes the parameters that it has from the front of their lists.
std::vector<Function> read_functions(Call& c, const Kind& kind, int directions) {
  Strings names;
  for (int i = 0; i < directions; ++i) {
    names.insert(names.end(), kind.activations.begin(), kind.activations.end());
  }
  const std::size_t count = names.size();
  names = c.find<Strings>("activations").value_or(names);
  if (names.size() < count) invalid("activations needs {} names, not {}", count, names.size());
  names.resize(count);

  const Numbers alphas = c.find<Numbers>("activation_alpha").value_or(Numbers{});
  const Numbers betas = c.find<Numbers>("activation_beta").value_or(Numbers{});
  auto next_alpha = alphas.begin();
  auto next_beta = betas.begin();
  std::vector<Function> functions;
  for (const std::string& name : names) {
    const Activation& f = find_activation(name);
    const double alpha =
        f.alpha && next_alpha != alphas.end() ? *next_alpha++ : f.alpha.value_or(0);
    const double beta = f.beta && next_beta != betas.end() ? *next_beta++ : f.beta.value_or(0);
    functions.emplace_back([&f, alpha, beta](Val x) { return f.apply(x, alpha, beta); });
  }
  return functions;
}

/// The hidden states [batch, time, size], then the last state. `inputs` is [batch, time, any], and
/// `lengths` is [batch, 1] or null.
Vals unroll(const Kind& kind, const Cell& cell, Val inputs, Val lengths, State state,
            bool backwards) {
  const std::int64_t steps = inputs.extent(1);
  std::deque<Val> hidden;
  for (std::int64_t i = 0; i < steps; ++i) {
    const std::int64_t t = backwards ? steps - 1 - i : i;
    State next = kind.step(cell, pick(inputs, 1, t), state);
    const Val output = unsqueeze(lengths ? where(lengths > t, next[0], 0) : next[0], 1);
    hidden.insert(backwards ? hidden.begin() : hidden.end(), output);
    for (int s = 0; s < kind.states; ++s) {
      state[s] = lengths ? where(lengths > t, next[s], state[s]) : next[s];
    }
  }
  // A sequence without steps ends in zeros, whatever it began with.
  for (Val& last : state) last = lengths ? where(lengths > 0, last, 0) : last;
  state.insert(state.begin(), steps == 0 ? slice(unsqueeze(state[0], 1), 1, 0, 0)
                                         : concat({hidden.begin(), hidden.end()}, 1));
  return state;
}

Val read_lengths(Call& c, Val x) {
  if (!c.has(4)) return {};
  const Val lengths = as_indices(with_shape("sequence_lens", c[4], {x.extent(0)}));
  const Val fits = (lengths >= 0) & (lengths <= x.extent(1));
  return unsqueeze(require(lengths, fits, "length {} is outside the sequence"), 1);
}

Results layer(Call& c, const Kind& kind) {
  if (c.opset < 7) unsupported("{} needs opset 7 or later", c.op());
  const std::string_view direction =
      choice(c, "direction", {"forward", "reverse", "bidirectional"});
  const int directions = direction == "bidirectional" ? 2 : 1;
  const bool batch_is_first = flag(c, "layout");
  const auto batch_first = [&](Val x) {
    return batch_is_first ? with_rank("an input", x, 3) : transpose(x, {1, 0, 2});
  };
  const Val x = batch_first(real(c[0]));
  const std::int64_t size = bounded("hidden_size", c.integer("hidden_size", c[2].extent(-1)), 1);
  const std::int64_t width = kind.gates * size;
  const std::vector<Function> functions = read_functions(c, kind, directions);
  const Val lengths = read_lengths(c, x);

  std::vector<Vals> parts(1 + kind.states);
  for (int d = 0; d < directions; ++d) {
    const auto own = [&](std::string_view what, std::size_t input, const Shape& shape) {
      return pick(real(with_shape(what, c[input], join({directions}, shape))), 0, d);
    };
    const Val biases = c.has(3) ? own("B", 3, {2 * width}) : full(c.b, {2 * width}, 0, x.dtype());
    const std::size_t count = kind.activations.size();
    const Cell cell{.size = size,
                    .weights = transpose(own("R", 2, {width, size}), {1, 0}),
                    .bias = slice(biases, 0, width, width),
                    .peepholes = c.has(7) ? own("P", 7, {3 * size}) : Val{},
                    .functions = std::span(functions).subspan(d * count, count),
                    .clip = c.find<double>("clip"),
                    .is_variant = kind.is_variant};
    const Val inputs = matmul(x, transpose(own("W", 1, {width, x.extent(2)}), {1, 0})) +
                       slice(biases, 0, 0, width);
    State state;
    for (int s = 0; s < kind.states; ++s) {
      const Shape shape{x.extent(0), directions, size};
      const Val all = c.has(5 + s) ? batch_first(real(c[5 + s])) : full(c.b, shape, 0, x.dtype());
      state.push_back(pick(with_shape("an initial state", all, shape), 1, d));
    }
    const Vals results =
        unroll(kind, cell, inputs, lengths, state, d == 1 || direction == "reverse");
    for (std::size_t i = 0; i < parts.size(); ++i) {
      parts[i].push_back(unsqueeze(results[i], results[i].rank() - 1));
    }
  }
  Vals outputs;
  for (const Vals& by_direction : parts) {
    const Val y = cast(concat(by_direction, -2), c[0].dtype());
    outputs.push_back(batch_is_first ? y : move_axis(y, 0, -2));
  }
  return outputs;
}

Results rnn(Call& c) {
  return layer(c, {rnn_step, 1, 1, {"Tanh"}});
}

Results gru(Call& c) {
  return layer(c, {gru_step, 3, 1, {"Sigmoid", "Tanh"}, flag(c, "linear_before_reset")});
}

Results lstm(Call& c) {
  return layer(c, {lstm_step, 4, 2, {"Sigmoid", "Tanh", "Tanh"}, flag(c, "input_forget")});
}

constexpr auto table = std::to_array<Operator>({
    {"GRU", gru, 6},
    {"LSTM", lstm, 8},
    {"RNN", rnn, 6},
});

}  // namespace

Table recurrent_operators() {
  return table;
}

}  // namespace roost::graph::ops
