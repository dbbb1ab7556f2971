// The primitives that operators are lowered to, for concrete shapes.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "device/kernel.hpp"
#include "graph/hasher.hpp"

namespace roost::graph {

using kernel::Op;
using kernel::Slide;
using Ints = std::vector<std::int64_t>;

/// A value's place in its `Ir`.
using Id = std::int32_t;

namespace prim {

/// What a run is given: an input, a stored tensor, or a value from before a break.
struct Source {
  std::size_t feed;
};

struct Literal {
  Tensor value;
  /// A number that a user wrote, which takes the type of what it is combined with.
  bool is_weak = false;
  /// If that is a float, what it was before it was rounded to float32.
  double exact = 0;
};

/// int64 0, 1, 2, ... along one axis.
struct Iota {};

/// Transposes, slices, flips, broadcasts and unfolds: the operand's index starts at `offsets`, and
/// each axis of the result moves it by a step.
struct View {
  struct Step {
    int axis = -1;  ///< Of the operand; -1 repeats it.
    std::int64_t by = 0;

    bool operator==(const Step&) const = default;
  };
  Ints offsets;
  std::vector<Step> steps;
};

struct Reshape {};

/// Its operands have its shape.
struct Map {
  Op op;
};

struct Cast {};

/// Operands: a value, and a bool that must hold. Where it does not, the run fails with `message`,
/// in which "{}" stands for the value.
struct Guard {
  std::string message;
};

/// Over the axes that are 1 in the result and not in the operand.
struct Reduce {
  Op op;
};

/// Operands: data, then an int64 index of the result's shape for each -1 in `follows`.
struct Gather {
  /// For each axis of the data, the axis of the result that indexes it, or -1.
  std::vector<int> follows;
};

struct Concat {
  int axis;
};

/// A reduction over a window that slides along every axis. Padding counts as `op`'s identity.
struct Window {
  Op op;
  std::vector<Slide> slides;
};

// These are as their kernels; see device/kernel.hpp.

struct Scan {
  Op op;
  int axis;
};

/// Along the last axis.
struct Sort {
  bool descending;
};

/// Operands: data [rows, width], places [count], updates [count, width].
struct Scatter {
  std::optional<Op> op;
};

/// Operands: a and b, of one rank and batch shape; then what the epilogue has.
struct Matmul {
  kernel::Epilogue epilogue;
};

/// Operands: x [batch, channels, space...], w [filters, channels / groups, window...]; then what
/// the epilogue has.
struct Conv {
  std::vector<Slide> slides;
  std::int64_t groups;
  kernel::Epilogue epilogue;
};

/// Its operands are the kernel's arguments but the last, with four axes each. In place of strides,
/// the chain's accesses have the numbers of those axes.
struct Chain {
  std::shared_ptr<const kernel::Chain> chain;
  std::vector<std::int32_t> origins;
};

/// Operands: q, k, v, and perhaps a bias.
struct Attention {
  float scale;
  bool nan_is_zero;
};

struct Bag {
  /// It may end before the weights, or before the columns.
  enum Operand { offsets, ids, table, weights, columns, own_offsets, own_columns };
  kernel::Pooling pooling;
};

/// The ids of the hits of float32 [queries, dim].
struct Search {
  std::string table;
};

/// The distances of the `Search` that is its operand.
struct Distances {};

}  // namespace prim

using Primitive =
    std::variant<prim::Source, prim::Literal, prim::Iota, prim::View, prim::Reshape, prim::Map,
                 prim::Cast, prim::Guard, prim::Reduce, prim::Gather, prim::Concat, prim::Window,
                 prim::Scan, prim::Sort, prim::Scatter, prim::Matmul, prim::Conv, prim::Attention,
                 prim::Bag, prim::Search, prim::Distances, prim::Chain>;

struct Definition {
  Primitive primitive;
  std::vector<Id> operands;
  DType dtype = DType::float32;
  Shape shape;
  /// The node of the program that it was lowered from.
  std::int32_t origin = -1;

  template <class P>
  [[nodiscard]] const P* as() const {
    return std::get_if<P>(&primitive);
  }
  template <class... P>
  [[nodiscard]] bool is() const {
    return (std::holds_alternative<P>(primitive) || ...);
  }
};

/// Each value comes after its operands.
struct Ir {
  std::deque<Definition> values;
  std::vector<Id> outputs;

  const Definition& operator[](Id id) const { return values[id]; }
  [[nodiscard]] Id size() const { return static_cast<Id>(values.size()); }
};

/// The product of the extents, which must be known not to overflow.
std::int64_t count_of(const Shape& shape);
std::size_t bytes_of(const Definition& value);
/// Of a dense, row-major array.
Ints dense_strides(const Shape& shape);

/// How often each value is an operand or an output.
std::vector<int> count_uses(const Ir& ir);

/// Only `roots`, as outputs, and what they need. Where `cut` gives a leaf, that stands for the
/// value.
Ir extract(const Ir& ir, const std::vector<Id>& roots,
           const std::function<std::optional<Primitive>(Id)>& cut = {});

/// Whether it only says where elements are.
inline bool is_view(const Definition& value) {
  return value.is<prim::View, prim::Reshape>();
}

/// Of the primitive and the type; not of the operands. `shape` stands in for the value's own.
void hash_definition(Hasher& hasher, const Definition& value, const Shape& shape);

}  // namespace roost::graph
