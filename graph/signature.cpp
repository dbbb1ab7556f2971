// Lowers a graph for made-up sizes of each symbol, and sees which extents follow them.
#include "graph/signature.hpp"

#include <algorithm>

#include "graph/lower.hpp"

namespace roost::graph {
namespace {

/// Two that are typical, and the least.
using Sizes = std::array<std::int64_t, 3>;
using Trials = std::map<std::string, Sizes>;

/// Multiples of 32 pass through the strides of most networks.
Trials make_up_sizes(const GraphSpec& spec) {
  Trials trials;
  for (const Port& input : spec.inputs) {
    for (const Dimension& dimension : *input.shape) {
      const auto* symbol = std::get_if<std::string>(&dimension);
      if (symbol == nullptr) continue;
      const std::int64_t count = std::ssize(trials);
      const std::int64_t size = 64 + 32 * (count % 8);
      trials.try_emplace(*symbol, Sizes{size, size + 32 * (1 + count / 8 % 8), 1});
    }
  }
  return trials;
}

Situation make_up_inputs(const Program& program, const Trials& trials, int trial) {
  std::vector<Feed> weights;
  for (const auto& [record, field] : program.weights) {
    weights.push_back({record->fields[field].dtype, record->fields[field].shape});
  }
  Situation situation{std::make_shared<const std::vector<Feed>>(std::move(weights))};
  for (const Import& import : program.imports) {
    const Port& port = program.spec().inputs[import.place];
    Shape shape;
    for (const Dimension& dimension : *port.shape) {
      const auto* symbol = std::get_if<std::string>(&dimension);
      shape.push_back(symbol != nullptr ? trials.at(*symbol)[trial]
                                        : std::get<std::int64_t>(dimension));
    }
    byte_size(DType::uint8, shape);
    if (port.kind == PortKind::sparse && !shape.empty()) {
      situation.given[import.slot] = {Given::Form::sparse, situation.feeds(), 3, shape};
      shape.pop_back();
      situation.others.insert(
          situation.others.end(),
          {{DType::int64, {count_of(shape) + 1}}, {DType::int64, {1}}, {*port.dtype, {1}}});
    } else {
      situation.given[import.slot] = {Given::Form::dense, situation.feeds()};
      situation.others.push_back({*port.dtype, std::move(shape)});
    }
  }
  return situation;
}

/// Null if the graph does not take such small inputs.
std::optional<Lowering> lower_least(const Program& program, const Trials& trials) {
  try {
    return lower(program, make_up_inputs(program, trials, 2));
  } catch (const Error&) {
    return std::nullopt;
  }
}

const Definition& output_of(const Lowering& lowering, std::size_t place) {
  return lowering.ir[lowering.ir.outputs[place]];
}

std::optional<std::vector<Dimension>> shape_from(const Shape& first, const Shape& second,
                                                 const Shape* least, const Trials& trials) {
  if (first.size() != second.size() || (least != nullptr && least->size() != first.size())) {
    return std::nullopt;
  }
  std::vector<Dimension> shape;
  for (std::size_t axis = 0; axis < first.size(); ++axis) {
    const auto follows = [&](const Sizes& sizes) {
      return sizes[0] == first[axis] && sizes[1] == second[axis] &&
             (least == nullptr || sizes[2] == (*least)[axis]);
    };
    const auto same = std::ranges::find_if(trials, follows, &Trials::value_type::second);
    if (follows({first[axis], first[axis], first[axis]})) {
      shape.emplace_back(first[axis]);
    } else {
      shape.emplace_back(same == trials.end() || trials.size() > 64 ? "" : same->first);
    }
  }
  return shape;
}

}  // namespace

std::vector<GraphOutput> infer_outputs(const SharedRecord& record) {
  const GraphSpec& spec = record->graph->spec;
  std::vector<GraphOutput> outputs = spec.outputs;
  const auto is_declared = [](const Port& port) {
    return port.kind != PortKind::tuple && port.dtype && port.shape;
  };
  // Names are bound anew by each run.
  if (!record->graph->uses.empty() || !std::ranges::all_of(spec.inputs, is_declared)) {
    return outputs;
  }
  Program program = inline_calls({record}, true, {});
  split_tuples(program);
  const Trials trials = make_up_sizes(spec);
  const auto is_odd = [&](const Import& import) {
    return import.field || (!import.is_read && spec.inputs[import.place].kind == PortKind::sparse);
  };
  if (std::ranges::any_of(program.imports, is_odd)) return outputs;
  try {
    const Lowering first = lower(program, make_up_inputs(program, trials, 0));
    if (first.broken || std::ranges::all_of(outputs, is_declared, &GraphOutput::port)) {
      return outputs;
    }
    const Lowering second = lower(program, make_up_inputs(program, trials, 1));
    const std::optional<Lowering> least = lower_least(program, trials);
    for (std::size_t i = 0; i < outputs.size() && !second.broken; ++i) {
      const Definition& value = output_of(first, i);
      Port& port = outputs[i].port;
      if (!port.dtype) port.dtype = value.dtype;
      if (port.shape) continue;
      port.shape =
          shape_from(value.shape, output_of(second, i).shape,
                     least && !least->broken ? &output_of(*least, i).shape : nullptr, trials);
    }
  } catch (const Error& error) {
    // The fault may lie with the made-up sizes.
    if (trials.empty()) throw;
    if (error.kind() == ErrorKind::unsupported && !lower_least(program, trials)) throw;
  }
  return outputs;
}

}  // namespace roost::graph
