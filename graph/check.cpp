// Checks on a graph's description, and on the values that meet its ports.
#include "graph/check.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/fail.hpp"
#include "core/overloaded.hpp"
#include "core/text.hpp"
#include "graph/operator.hpp"
#include "roost/limits.hpp"

namespace roost::graph {
namespace {

constexpr std::size_t no_node = SIZE_MAX;

/// Which node makes each value.
using Makers = std::unordered_map<std::string_view, std::size_t>;

void check_counts(const GraphSpec& spec) {
  for (const auto& [what, count] : {std::pair("nodes", spec.nodes.size()),
                                    {"inputs", spec.inputs.size()},
                                    {"constants", spec.constants.size()},
                                    {"outputs", spec.outputs.size()}}) {
    if (count > Limits::graph_nodes) {
      invalid("the graph has {} {}; the limit is {}", count, what, Limits::graph_nodes);
    }
  }
  if (spec.outputs.empty()) invalid("the graph has no outputs");
  if (spec.opset < oldest_opset || spec.opset > newest_opset) {
    fail(ErrorKind::unsupported, "opset {} is not among {} to {}", spec.opset, oldest_opset,
         newest_opset);
  }
}

void check_operators(const GraphSpec& spec) {
  static const Strings known = operator_names();
  std::set<std::string_view> seen;
  Strings missing;
  for (const Node& node : spec.nodes) {
    if (seen.insert(node.op).second && !std::ranges::binary_search(known, node.op)) {
      missing.push_back(describe(node));
    }
  }
  if (missing.empty()) return;
  missing.resize(std::min<std::size_t>(missing.size(), 256));
  fail(ErrorKind::unsupported, "Roost lacks the operators of {}", fmt::join(missing, ", "));
}

void check_declaration(const char* what, const Port& port) {
  check_name(what, port.name);
  if (port.kind > PortKind::sparse) invalid("{} {} is of no known kind", what, quote(port.name));
  if (port.dtype == DType::string) {
    fail(ErrorKind::unsupported, "{} {} holds strings, which tensors cannot", what,
         quote(port.name));
  }
  if (!port.shape) return;
  Shape least;
  for (const Dimension& dimension : *port.shape) {
    const auto* size = std::get_if<std::int64_t>(&dimension);
    least.push_back(size != nullptr ? *size : 1);
    const auto* symbol = std::get_if<std::string>(&dimension);
    if (symbol != nullptr && !symbol->empty()) check_name("symbol", *symbol);
  }
  try {
    byte_size(port.dtype.value_or(DType::uint8), least);
  } catch (const Error& error) {
    invalid("{} {}: {}", what, quote(port.name), error.what());
  }
}

Makers find_makers(const GraphSpec& spec) {
  Makers makers;
  const auto define = [&](const std::string& name, std::size_t node) {
    if (makers.emplace(name, node).second) return;
    invalid("the value {} is defined twice{}", quote(name),
            node == no_node ? "" : ", again by " + describe(spec.nodes[node]));
  };
  for (const Port& input : spec.inputs) {
    check_declaration("input", input);
    define(input.name, no_node);
  }
  for (const Constant& constant : spec.constants) {
    check_name("constant", constant.name);
    define(constant.name, no_node);
  }
  for (std::size_t node = 0; node < spec.nodes.size(); ++node) {
    for (const std::string& output : spec.nodes[node].outputs) {
      if (!output.empty()) define(output, node);
    }
  }
  return makers;
}

/// Depth first, with a stack of its own, since a chain may be as long as the graph.
std::vector<std::size_t> sort_nodes(const GraphSpec& spec, const Makers& makers) {
  enum class Mark : std::uint8_t { unseen, open, done };
  std::vector<Mark> marks(spec.nodes.size());
  std::vector<std::size_t> order;
  std::vector<std::pair<std::size_t, std::size_t>> stack;
  const auto enter = [&](std::size_t node) {
    if (node == no_node || marks[node] == Mark::done) return;
    if (marks[node] == Mark::open) {
      invalid("{} is in a cycle: it depends on its own output", describe(spec.nodes[node]));
    }
    marks[node] = Mark::open;
    stack.emplace_back(node, 0);
  };
  for (std::size_t first = 0; first < spec.nodes.size(); ++first) {
    for (enter(first); !stack.empty();) {
      const std::size_t place = stack.back().first;
      const Node& node = spec.nodes[place];
      if (stack.back().second == node.inputs.size()) {
        marks[place] = Mark::done;
        order.push_back(place);
        stack.pop_back();
      } else if (const std::string& input = node.inputs[stack.back().second++]; !input.empty()) {
        const auto maker = makers.find(input);
        if (maker == makers.end()) {
          invalid("{} reads {}, which nothing defines", describe(node), quote(input));
        }
        enter(maker->second);
      }
    }
  }
  return order;
}

std::string to_string(const std::vector<Dimension>& shape) {
  Strings parts;
  for (const Dimension& dimension : shape) {
    parts.push_back(std::visit(
        Overloaded{[](std::int64_t size) { return std::to_string(size); },
                   [](const std::string& symbol) { return symbol.empty() ? "?" : quote(symbol); }},
        dimension));
  }
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

}  // namespace

std::string describe(const Node& node) {
  const std::string op = quote(node.op);
  const std::string& name =
      node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
  return fmt::format("node {} ({})", quote(name), op.substr(1, op.size() - 2));
}

std::vector<std::size_t> check_graph(const GraphSpec& spec) {
  check_counts(spec);
  check_operators(spec);
  const Makers makers = find_makers(spec);
  std::set<std::string_view> outputs;
  for (const auto& [port, value] : spec.outputs) {
    check_declaration("output", port);
    if (!outputs.insert(port.name).second) invalid("output {} is given twice", quote(port.name));
    if (!makers.contains(value)) {
      invalid("output {} is {}, which nothing defines", quote(port.name), quote(value));
    }
  }
  return sort_nodes(spec, makers);
}

const std::string& target_of(const Node& node) {
  const auto found = std::ranges::find(node.attributes, "name", &Attribute::name);
  const auto* name =
      found == node.attributes.end() ? nullptr : std::get_if<std::string>(&found->value);
  if (name == nullptr) invalid("{} needs a text attribute \"name\"", describe(node));
  return *name;
}

void check_port(const Port& port, DType dtype, const Shape& shape, Symbols& symbols) {
  if (port.dtype && *port.dtype != dtype) {
    invalid("input {} must be {}, not {}", quote(port.name), roost::to_string(*port.dtype),
            roost::to_string(dtype));
  }
  if (!port.shape) return;
  const auto misfit = [&](const std::string& because) {
    invalid("input {} must have shape {}, not {}{}", quote(port.name), to_string(*port.shape),
            roost::to_string(shape), because);
  };
  if (port.shape->size() != shape.size()) misfit("");
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto* symbol = std::get_if<std::string>(&(*port.shape)[axis]);
    if (symbol == nullptr) {
      if (std::get<std::int64_t>((*port.shape)[axis]) != shape[axis]) misfit("");
    } else if (!symbol->empty()) {
      const std::int64_t size = symbols.emplace(*symbol, shape[axis]).first->second;
      if (size != shape[axis]) misfit(fmt::format(": {} is {} elsewhere", quote(*symbol), size));
    }
  }
}

}  // namespace roost::graph
