// Finds the sparse inputs whose width does not matter.
#include "graph/ragged.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "graph/ir.hpp"

namespace roost::graph {
namespace {

using Names = std::set<std::string_view>;

template <class T>
bool has_attribute(const Node& node, std::string_view name, const T& wanted) {
  const auto found = std::ranges::find(node.attributes, name, &Attribute::name);
  const T* value = found != node.attributes.end() ? std::get_if<T>(&found->value) : nullptr;
  return value != nullptr && *value == wanted;
}

/// Whether it gives the same entries with other values.
bool keeps_entries(const Node& node) {
  constexpr auto ops = std::to_array<std::string_view>({"Cast", "Div", "Identity", "Mul", "Neg"});
  return std::ranges::count(ops, node.op) > 0 && node.outputs.size() == 1;
}

bool ignores_width(const Node& node, std::size_t input) {
  if (node.op == "EmbeddingBag" || node.op == "ShardBag") return input > 0;
  if (node.op == "ReduceSum") return input == 0 && has_attribute(node, "axes", Ints{-1});
  return node.op == "Shape" && has_attribute(node, "end", std::int64_t{-1});
}

/// The values whose last extent a result may depend on, if they are sparse.
Names find_measured(const GraphSpec& spec) {
  Names measured;
  for (const GraphOutput& output : spec.outputs) measured.insert(output.value);
  for (auto node = spec.nodes.rbegin(); node != spec.nodes.rend(); ++node) {
    if (keeps_entries(*node) && !measured.contains(node->outputs[0])) continue;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      if (!ignores_width(*node, i)) measured.insert(node->inputs[i]);
    }
  }
  return measured;
}

}  // namespace

Strings find_ragged(const GraphSpec& spec) {
  const Names measured = find_measured(spec);
  std::map<std::string_view, std::string_view> width_symbols;
  Names other_symbols;
  for (const Port& port : spec.inputs) {
    const bool may_be = port.kind == PortKind::sparse && !measured.contains(port.name);
    if (!port.shape) {
      if (may_be) width_symbols[port.name] = "";
      continue;
    }
    for (const Dimension& dimension : *port.shape) {
      const auto* symbol = std::get_if<std::string>(&dimension);
      if (symbol == nullptr) continue;
      if (may_be && &dimension == &port.shape->back()) {
        width_symbols[port.name] = *symbol;
      } else if (!symbol->empty()) {
        other_symbols.insert(*symbol);
      }
    }
  }
  Strings ragged;
  for (const auto& [name, symbol] : width_symbols) {
    if (!other_symbols.contains(symbol)) ragged.emplace_back(name);
  }
  return ragged;
}

}  // namespace roost::graph
