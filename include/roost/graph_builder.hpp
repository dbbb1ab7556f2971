// Builds the description of a graph from formulas:
//
//   roost::Graph g;
//   const auto x = g.input("x", roost::DType::float32, {"n", 512});
//   g.output("y", g.op("Relu", {matmul(x, g.key("w")) + 1}));
//   db.run(g, {{"x", tensor}})["y"];
//
// Operators, types and shapes are checked by the node, when it is given the graph.
#pragma once

#include <concepts>
#include <memory>
#include <utility>

#include "roost/graph.hpp"

namespace roost {

class Graph;
class Operand;
struct GraphDraft;

/// What a graph computes at some point. It keeps the graph alive.
class GraphValue {
 public:
  /// A field of a tuple; "vector", "id" or a column of a table; or an output of a call.
  GraphValue operator[](const std::string& name) const;

  /// What errors and `explain` call its node, such as "MatMul_2" for the graph's second product.
  [[nodiscard]] std::string name() const;
  /// Changes that.
  GraphValue named(std::string name) const;  // NOLINT(modernize-use-nodiscard)

  // They broadcast as in NumPy, but integers divide as in C++. `&`, `|` and `!` are for bools.
  // clang-format off
  friend GraphValue operator+(const Operand& a, const Operand& b) { return apply("Add", a, b); }
  friend GraphValue operator-(const Operand& a, const Operand& b) { return apply("Sub", a, b); }
  friend GraphValue operator*(const Operand& a, const Operand& b) { return apply("Mul", a, b); }
  friend GraphValue operator/(const Operand& a, const Operand& b) { return apply("Div", a, b); }
  friend GraphValue operator&(const Operand& a, const Operand& b) { return apply("And", a, b); }
  friend GraphValue operator|(const Operand& a, const Operand& b) { return apply("Or", a, b); }
  friend GraphValue operator<(const Operand& a, const Operand& b) { return apply("Less", a, b); }
  friend GraphValue operator>(const Operand& a, const Operand& b) { return apply("Greater", a, b); }
  friend GraphValue operator==(const Operand& a, const Operand& b) { return apply("Equal", a, b); }
  friend GraphValue operator!=(const Operand& a, const Operand& b) { return !apply("Equal", a, b); }
  friend GraphValue matmul(const Operand& a, const Operand& b) { return apply("MatMul", a, b); }
  // clang-format on
  friend GraphValue operator<=(const Operand& a, const Operand& b) {
    return apply("LessOrEqual", a, b);
  }
  friend GraphValue operator>=(const Operand& a, const Operand& b) {
    return apply("GreaterOrEqual", a, b);
  }
  GraphValue operator-() const;
  GraphValue operator!() const;

 private:
  friend class Graph;

  GraphValue(std::shared_ptr<GraphDraft> draft, std::string value, std::optional<std::size_t> node)
      : draft_(std::move(draft)), value_(std::move(value)), node_(node) {}
  static GraphValue apply(const char* op, const Operand& a, const Operand& b);

  std::shared_ptr<GraphDraft> draft_;
  std::string value_;  // Empty for a call, which is only a way to its outputs.
  std::optional<std::size_t> node_;
};

/// A value; a tensor or list, which becomes a constant; a plain number, which takes the type of
/// what it is combined with; or `std::nullopt`, for an optional input that is left out.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor): so that `x * 2` reads as maths
  Operand(GraphValue value) : held_(std::move(value)) {}
  Operand(Tensor constant) : held_(std::move(constant)) {}
  template <class T>
  Operand(std::vector<T> list) : held_(Tensor(std::move(list))) {}
  Operand(double number) : held_(number) {}
  template <std::integral T>
  Operand(T number) {
    if constexpr (std::is_unsigned_v<T>) {
      held_ = from_unsigned(number, dtype_of<T>());
    } else {
      held_ = std::int64_t{number};
    }
  }
  Operand(std::nullopt_t /*left_out*/) {}
  // NOLINTEND(google-explicit-constructor)

 private:
  friend class Graph;
  friend class GraphValue;
  using Held = std::variant<std::monostate, GraphValue, Tensor, std::int64_t, double>;

  static Held from_unsigned(std::uint64_t number, DType dtype);

  Held held_;
};

using Operands = std::vector<Operand>;
using Attributes = std::vector<Attribute>;

/// Copies share one graph, which is for one thread at a time. A call that throws adds nothing.
class Graph {
 public:
  /// Operators have the meaning that they have in this version of ONNX's.
  explicit Graph(std::int64_t opset = newest_opset);

  GraphValue input(Port port);
  /// Of any shape.
  GraphValue input(std::string name, std::optional<DType> dtype = {});
  GraphValue input(std::string name, DType dtype, std::vector<Dimension> shape);
  GraphValue sparse_input(std::string name, DType dtype, std::vector<Dimension> shape);
  GraphValue tuple_input(std::string name);

  /// Copies the elements.
  GraphValue constant(const Tensor& value);

  /// An attribute that ONNX gives a type's number, such as Cast's "to", may be the type's name.
  GraphValue op(const std::string& op, const Operands& inputs, Attributes attributes = {});
  /// For an operator with several outputs.
  std::vector<GraphValue> op(const std::string& op, const Operands& inputs, Attributes attributes,
                             std::size_t outputs);

  /// The stored tensor, tuple or table that has this name when a run starts.
  GraphValue key(const std::string& name);

  /// A stored graph's outputs, to be taken by name. Only those that are taken are computed.
  GraphValue call(const std::string& graph,
                  const std::vector<std::pair<std::string, Operand>>& inputs = {});

  /// Ids and distances, both [queries, k]. Missing hits have the lowest int64 and the worst
  /// distance.
  std::pair<GraphValue, GraphValue> search(const std::string& table, const Operand& queries,
                                           std::int64_t k = 10);

  /// For each row of the sparse `ids`, the "sum", "mean" or "sqrtn" of those rows of `table`.
  GraphValue embedding_bag(const Operand& table, const Operand& ids,
                           const Operand& weights = std::nullopt, const std::string& mode = "sum");

  void output(std::string name, const Operand& value);

  /// As it stands now, for `Client::run`, `explain` and `put_graph`.
  operator GraphSpec() const;  // NOLINT(google-explicit-constructor)

 private:
  friend class GraphValue;

  explicit Graph(std::shared_ptr<GraphDraft> draft) : draft_(std::move(draft)) {}
  void check(const Operand& operand) const;
  std::string name_of(const Operand& operand);

  std::shared_ptr<GraphDraft> draft_;
};

}  // namespace roost
