// What an operator is: one function that lowers a node to primitives, and never sees a device.
#pragma once

#include <span>

#include "graph/builder.hpp"
#include "roost/graph.hpp"

namespace roost::graph {

/// Dense or sparse. A dense one is null if it was left out.
using Lowered = std::variant<Val, SparseVal>;

/// A node, while it is lowered. Whatever is thrown meanwhile is given the node's name.
class Call {
 public:
  Call(Builder& builder, const Node& node, std::int64_t opset, std::vector<Lowered> inputs);

  Builder& b;
  const std::int64_t opset;

  [[nodiscard]] const std::string& op() const { return node_.op; }
  [[nodiscard]] std::size_t inputs() const { return inputs_.size(); }
  [[nodiscard]] bool has(std::size_t input) const;
  /// Throws `invalid` if it was left out, and `unsupported` if it is sparse.
  Val operator[](std::size_t input) const;
  [[nodiscard]] Vals all() const;
  /// Null unless it is sparse.
  [[nodiscard]] const SparseVal* sparse(std::size_t input) const;

  [[nodiscard]] std::size_t outputs() const { return node_.outputs.size(); }
  [[nodiscard]] bool wants(std::size_t output) const;

  /// `T` is a type of `Attribute::value`. An integer also serves as a float, and one value as a
  /// list. An attribute that is never asked for makes the node `unsupported`.
  template <class T>
  std::optional<T> find(std::string_view name);
  /// Throws `invalid` if it is missing.
  template <class T>
  T need(std::string_view name) {
    std::optional<T> found = find<T>(name);
    if (!found) missing(name);
    return std::move(*found);
  }
  std::int64_t integer(std::string_view name, std::int64_t fallback);
  double number(std::string_view name, double fallback);
  std::string text(std::string_view name, std::string_view fallback);
  /// What some opsets give as an attribute and others as an input. Either is taken in any opset.
  std::optional<Ints> ints(std::string_view name, std::size_t input);

  void check_attributes_were_read() const;

 private:
  [[noreturn]] static void missing(std::string_view name);

  const Node& node_;
  std::vector<Lowered> inputs_;
  std::vector<bool> was_read_;
};

/// A node's outputs. Those that it does not want may be null, or left off the end.
struct Results {
  // NOLINTBEGIN(google-explicit-constructor): so that an operator can return its one value
  Results(Val value) : values{value} {}
  Results(SparseVal value) : values{std::move(value)} {}
  Results(const Vals& all) : values(all.begin(), all.end()) {}
  Results(std::initializer_list<Val> all) : values(all.begin(), all.end()) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<Lowered> values;
};

struct Operator {
  std::string_view name;
  Results (*lower)(Call&);
  /// More are `invalid`.
  std::size_t most_inputs = SIZE_MAX;
};

/// Null if there is none. Key, Field, Call, Search and If are not in this table, because they are
/// more than a function of their inputs.
const Operator* find_operator(std::string_view name);
/// Of every operator that a graph may use, those five too, in order.
Strings operator_names();

}  // namespace roost::graph
