// The description of a computation: ONNX's operators and a few of Roost's own, over named values.
// `roost::Graph` builds one, and `roost::load_onnx` reads one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "roost/value.hpp"

namespace roost {

/// The ONNX opsets whose operators a graph may use.
inline constexpr std::int64_t oldest_opset = 1;
inline constexpr std::int64_t newest_opset = 29;

/// A size, or a symbol that stands for one size among all inputs. "" is any size.
using Dimension = std::variant<std::int64_t, std::string>;

enum class PortKind : std::uint8_t { tensor, tuple, sparse };

std::string_view to_string(PortKind kind);

/// An input or output. What is left out is not restricted.
struct Port {
  std::string name;
  PortKind kind = PortKind::tensor;
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;
};

struct Attribute {
  std::string name;
  std::variant<std::int64_t, double, std::string, std::vector<std::int64_t>, std::vector<double>,
               Strings, Tensor>
      value;
};

/// Besides ONNX's operators, `op` may be:
///
/// - Key () -> value. `name`: a stored tensor, tuple, table or ring.
/// - Field (tuple or table) -> tensor. `name`: a field; or "vector", "id" or a column.
/// - Call (inputs...) -> outputs... `name`: a stored graph; `inputs`, `outputs`: its own names.
/// - Search (queries) -> ids, distances. `name`: a table; `k`.
/// - Number () -> scalar. `value`: it takes the type of what it is combined with.
/// - EmbeddingBag (table, sparse ids, sparse weights?) -> rows. `mode`: "sum", "mean" or "sqrtn".
///
/// `If` takes its condition, then the results of one branch, then those of the other. Only the
/// nodes that the chosen results need are run.
struct Node {
  std::string op;
  /// For messages. It may be empty, and need not be unique.
  std::string name;
  /// Names of values; "" for an optional one that is left out.
  Strings inputs;
  Strings outputs;
  std::vector<Attribute> attributes;
};

struct Constant {
  std::string name;
  Tensor value;
};

struct GraphOutput {
  Port port;
  std::string value;
};

/// Each value is an input, a constant or the output of one node. Nodes may come in any order.
struct GraphSpec {
  std::int64_t opset = newest_opset;
  std::vector<Port> inputs;
  std::vector<Constant> constants;
  std::vector<Node> nodes;
  std::vector<GraphOutput> outputs;
};

/// What the operands of float32 products and convolutions may be rounded to. Sums stay float32.
enum class Precision : std::uint8_t { float32, tf32, float16, bfloat16 };

std::string_view to_string(Precision precision);
Precision parse_precision(std::string_view name);

/// Axes of that symbol are filled with zeros up to the next of `sizes`, so that more requests share
/// a batch, and are cut back in the outputs. The graph must ignore the zeros, as a mask makes it.
struct Buckets {
  std::string symbol;
  std::vector<std::int64_t> sizes;
};

/// How a stored graph is run.
struct GraphSettings {
  Precision precision = Precision::float32;
  /// The most rows that requests may add up to in one batch; 1 turns batching off.
  std::optional<std::int64_t> max_batch;
  /// How long a request may wait for others, even though a device is free.
  double max_delay_seconds = 0;
  std::vector<Buckets> pad;
  /// The part of its last output that a chain of windows computes at a time. Empty for automatic.
  Shape tile;
};

}  // namespace roost
