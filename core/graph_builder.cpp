// Adds inputs, constants, nodes and outputs to the description of a graph, and names them.
#include "roost/graph_builder.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "core/fail.hpp"
#include "core/onnx_types.hpp"
#include "core/overloaded.hpp"
#include "core/text.hpp"
#include "roost/limits.hpp"

namespace roost {

struct GraphDraft {
  /// "MatMul_2" for the second of that stem, such that its values can be named after it.
  std::string next_name(const std::string& stem) {
    return fmt::format("{}_{}", stem, ++counts[stem]);
  }

  /// `wish`, unless an input has taken it.
  std::string new_value(std::string wish) {
    while (!values.emplace(wish, PortKind::tensor).second) wish += '\'';
    return wish;
  }

  GraphSpec spec;
  std::unordered_map<std::string, PortKind> values;
  std::unordered_set<std::string> outputs;
  std::unordered_map<std::string, std::size_t> counts;
  /// By node and name: the values that have been taken from calls.
  std::map<std::pair<std::size_t, std::string>, std::string> taken;
};

namespace {

void settle(Attribute& attribute) {
  if (auto* tensor = std::get_if<Tensor>(&attribute.value)) *tensor = tensor->clone();
  const auto* text = std::get_if<std::string>(&attribute.value);
  if (text != nullptr && names_a_type(attribute.name)) {
    attribute.value = onnx_type_of(parse_dtype(*text));
  }
}

}  // namespace

Operand::Held Operand::from_unsigned(std::uint64_t number, DType dtype) {
  if (dtype != DType::boolean && std::in_range<std::int64_t>(number)) {
    return static_cast<std::int64_t>(number);
  }
  return Tensor(std::vector{number}, {}).as(dtype);
}

GraphValue GraphValue::operator[](const std::string& name) const {
  if (!value_.empty()) {
    check_name("field", name);
    return Graph(draft_).op("Field", {*this}, {{"name", name}}).named(this->name() + '.' + name);
  }
  check_name("output", name);
  const auto [found, is_new] = draft_->taken.try_emplace({*node_, name});
  if (is_new) {
    Node& call = draft_->spec.nodes[*node_];
    found->second = draft_->new_value(draft_->next_name("Output") + ":0");
    call.outputs.push_back(found->second);
    std::get<Strings>(call.attributes.back().value).push_back(name);
  }
  return {draft_, found->second, node_};
}

std::string GraphValue::name() const {
  return node_ ? draft_->spec.nodes[*node_].name : value_;
}

GraphValue GraphValue::named(std::string name) const {
  if (!node_) invalid("{} is an input or a constant, and has no node to name", quote(value_));
  draft_->spec.nodes[*node_].name = std::move(name);
  return *this;
}

GraphValue GraphValue::operator-() const {
  return Graph(draft_).op("Neg", {*this});
}

GraphValue GraphValue::operator!() const {
  return Graph(draft_).op("Not", {*this});
}

// Such operators are found only where one side is a value.
GraphValue GraphValue::apply(const char* op, const Operand& a, const Operand& b) {
  const Operand& side = std::holds_alternative<GraphValue>(a.held_) ? a : b;
  return Graph(std::get<GraphValue>(side.held_).draft_).op(op, {a, b});
}

Graph::Graph(std::int64_t opset) : draft_(std::make_shared<GraphDraft>()) {
  draft_->spec.opset = opset;
}

GraphValue Graph::input(Port port) {
  check_name("input", port.name);
  for (const Dimension& axis : port.shape.value_or(std::vector<Dimension>())) {
    if (const auto* size = std::get_if<std::int64_t>(&axis); size != nullptr && *size < 0) {
      invalid("input {} has an axis of {}; for one that varies, give a name such as \"n\"",
              quote(port.name), *size);
    }
  }
  if (!draft_->values.emplace(port.name, port.kind).second) {
    invalid("the graph has a value named {} already", quote(port.name));
  }
  return {draft_, draft_->spec.inputs.emplace_back(std::move(port)).name, std::nullopt};
}

GraphValue Graph::input(std::string name, std::optional<DType> dtype) {
  return input(Port{std::move(name), PortKind::tensor, dtype});
}

GraphValue Graph::input(std::string name, DType dtype, std::vector<Dimension> shape) {
  return input(Port{std::move(name), PortKind::tensor, dtype, std::move(shape)});
}

GraphValue Graph::sparse_input(std::string name, DType dtype, std::vector<Dimension> shape) {
  return input(Port{std::move(name), PortKind::sparse, dtype, std::move(shape)});
}

GraphValue Graph::tuple_input(std::string name) {
  return input(Port{std::move(name), PortKind::tuple});
}

GraphValue Graph::constant(const Tensor& value) {
  Tensor copy = value.clone();
  std::string name = draft_->new_value(draft_->next_name("const") + ":0");
  draft_->spec.constants.push_back({name, std::move(copy)});
  return {draft_, std::move(name), std::nullopt};
}

GraphValue Graph::op(const std::string& op, const Operands& inputs, Attributes attributes) {
  return this->op(op, inputs, std::move(attributes), 1).front();
}

std::vector<GraphValue> Graph::op(const std::string& op, const Operands& inputs,
                                  Attributes attributes, std::size_t outputs) {
  check_name("operator", op);
  if (outputs > Limits::graph_nodes) {
    invalid("{} is to have {} outputs; the limit is {}", quote(op), outputs, Limits::graph_nodes);
  }
  for (const Operand& operand : inputs) check(operand);
  std::ranges::for_each(attributes, settle);

  Node node{.op = op, .name = draft_->next_name(op), .attributes = std::move(attributes)};
  for (const Operand& operand : inputs) node.inputs.push_back(name_of(operand));
  std::vector<GraphValue> results;
  for (std::size_t i = 0; i < outputs; ++i) {
    node.outputs.push_back(draft_->new_value(fmt::format("{}:{}", node.name, i)));
    results.push_back({draft_, node.outputs.back(), draft_->spec.nodes.size()});
  }
  draft_->spec.nodes.push_back(std::move(node));
  return results;
}

GraphValue Graph::key(const std::string& name) {
  check_name("object", name);
  return op("Key", {}, {{"name", name}}).named(name);
}

GraphValue Graph::call(const std::string& graph,
                       const std::vector<std::pair<std::string, Operand>>& inputs) {
  check_name("graph", graph);
  Strings names;
  Operands operands;
  for (const auto& [name, operand] : inputs) {
    if (std::holds_alternative<std::monostate>(operand.held_)) continue;
    names.push_back(name);
    operands.push_back(operand);
  }
  op("Call", operands, {{"name", graph}, {"inputs", std::move(names)}, {"outputs", Strings()}}, 0);
  return GraphValue(draft_, "", draft_->spec.nodes.size() - 1).named(graph);
}

std::pair<GraphValue, GraphValue> Graph::search(const std::string& table, const Operand& queries,
                                                std::int64_t k) {
  check_name("table", table);
  const std::vector<GraphValue> hits = op("Search", {queries}, {{"name", table}, {"k", k}}, 2);
  return {hits[0], hits[1]};
}

GraphValue Graph::embedding_bag(const Operand& table, const Operand& ids, const Operand& weights,
                                const std::string& mode) {
  Operands inputs{table, ids};
  if (!std::holds_alternative<std::monostate>(weights.held_)) inputs.push_back(weights);
  return op("EmbeddingBag", inputs, {{"mode", mode}});
}

void Graph::output(std::string name, const Operand& value) {
  check_name("output", name);
  check(value);
  if (std::holds_alternative<std::monostate>(value.held_)) {
    invalid("output {} is given no value", quote(name));
  }
  if (!draft_->outputs.insert(name).second) {
    invalid("the graph has an output named {} already", quote(name));
  }
  std::string source = name_of(value);
  const PortKind kind = draft_->values.at(source);
  draft_->spec.outputs.push_back({{std::move(name), kind}, std::move(source)});
}

Graph::operator GraphSpec() const {
  GraphSpec spec = draft_->spec;
  // Calls that nothing was taken from.
  std::erase_if(spec.nodes, [](const Node& node) { return node.outputs.empty(); });
  return spec;
}

void Graph::check(const Operand& operand) const {
  const auto* value = std::get_if<GraphValue>(&operand.held_);
  if (value == nullptr) return;
  if (value->draft_ != draft_) invalid("{} is a value of another graph", quote(value->name()));
  if (value->value_.empty()) {
    invalid("the call of {} is not a value; take one of its outputs by name, as in call[\"y\"]",
            quote(value->name()));
  }
}

std::string Graph::name_of(const Operand& operand) {
  return std::visit(Overloaded{[](std::monostate) { return std::string(); },
                               [](const GraphValue& value) { return value.value_; },
                               [&](const Tensor& tensor) { return constant(tensor).value_; },
                               [&](auto number) {
                                 return op("Number", {}, {{"value", number}}).value_;
                               }},
                    operand.held_);
}

}  // namespace roost
