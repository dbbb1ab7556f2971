// How operators and passes write primitives. Everything here checks its operands' types and shapes
// and throws `invalid`, so that whatever it accepts is safe to run.
//
// Axes may count from the end. Elementwise functions broadcast as NumPy does, and need operands of
// one type, except that a plain number takes the type of the other.
#pragma once

#include <functional>

#include "graph/ir.hpp"

namespace roost::graph {

class Builder;

/// A value under construction.
class Val {
 public:
  Val() = default;
  Val(Builder& builder, Id id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }
  [[nodiscard]] Builder& builder() const { return *builder_; }
  [[nodiscard]] Id id() const { return id_; }
  /// References stay valid while more values are added.
  [[nodiscard]] const Definition& definition() const;
  [[nodiscard]] DType dtype() const { return definition().dtype; }
  [[nodiscard]] const Shape& shape() const { return definition().shape; }
  [[nodiscard]] int rank() const { return static_cast<int>(shape().size()); }
  [[nodiscard]] std::int64_t size() const { return count_of(shape()); }
  /// From 0 up.
  [[nodiscard]] int axis(std::int64_t axis) const;
  [[nodiscard]] std::int64_t extent(std::int64_t axis) const { return shape()[this->axis(axis)]; }

 private:
  Builder* builder_ = nullptr;
  Id id_ = -1;
};

using Vals = std::vector<Val>;

class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Val constant(Tensor value);
  /// int64 [values].
  Val ints(const Ints& values);
  /// A scalar. Throws `invalid` if an integer type cannot hold it.
  Val number(double value, DType dtype);
  Val integer(std::int64_t value, DType dtype = DType::int64);
  /// The scalar that `op` (add, mul, min or max) leaves any value unchanged with.
  Val identity(Op op, DType dtype);
  /// int64 [count]: 0, 1, 2, ...
  Val iota(std::int64_t count);
  /// int64 of `shape`: each element's index along `axis`.
  Val positions(const Shape& shape, int axis);

  /// Checks only the size. For the functions below, and for passes.
  Val add(Primitive primitive, const Vals& operands, DType dtype, Shape shape);

  /// What `known` does.
  std::function<Tensor(Val)> resolve;
  /// Whether an operator may call `known` on data only to do less work.
  bool may_break_for_speed = false;
  /// Given to the values that are added.
  std::int32_t origin = -1;
  Ir ir;
};

inline const Definition& Val::definition() const {
  return builder_->ir[id_];
}

/// The elements of `x`, now. If they depend on data, the run is broken off here until they have
/// been computed, and the node is then lowered again. So nothing may catch what this throws.
Tensor known(Val x);
/// Of any shape and integer type.
Ints known_ints(Val x);

// Moving elements: graph/builder_views.cpp.

Shape broadcast_shapes(const Shape& left, const Shape& right);
Val view(Val x, prim::View map, Shape shape);
/// One extent may be -1.
Val reshape(Val x, Shape shape);
Val unsqueeze(Val x, std::int64_t axis);
Val transpose(Val x, const Ints& order);
Val move_axis(Val x, std::int64_t from, std::int64_t to);
Val broadcast_to(Val x, const Shape& shape);
/// `count` elements from `start`, all inside the axis. `step` may be negative.
Val slice(Val x, std::int64_t axis, std::int64_t start, std::int64_t count, std::int64_t step = 1);
Val concat(const Vals& parts, std::int64_t axis);
/// With the scalar `fill`, by 0 or more on each side of every axis.
Val pad(Val x, const Ints& before, const Ints& after, Val fill);
/// How many places a window takes along an axis.
std::int64_t slide_count(std::int64_t extent, const Slide& slide);
/// [places..., window...], given a slide for every axis.
Val unfold(Val x, const std::vector<Slide>& slides, Val fill);

/// An axis of the result, or indices of any integer type that broadcast to its shape.
using Subscript = std::variant<int, Val>;
/// One subscript for each axis of `x`. Indices may count from the end, and are checked in the run.
Val gather(Val x, const std::vector<Subscript>& subscripts, const Shape& shape);
/// As NumPy's `take`.
Val take(Val x, Val indices, std::int64_t axis);
/// The result has the shape of `indices`, whose other axes are no longer than those of `x`.
Val take_along(Val x, Val indices, std::int64_t axis);
/// int64 from 0 up. An index outside -extent to extent - 1 fails the run.
Val checked_index(Val indices, std::int64_t extent);

// Arithmetic: graph/builder_maths.cpp.

/// A value, or a plain number.
struct Term {
  // NOLINTBEGIN(google-explicit-constructor): so that `x * 2` reads as maths
  Term(Val value) : term(value) {}
  Term(double number) : term(number) {}
  Term(std::int64_t number) : term(number) {}
  Term(int number) : term(std::int64_t{number}) {}
  // NOLINTEND(google-explicit-constructor)

  std::variant<Val, double, std::int64_t> term;
};

/// A number, or a user's `Number`, as `dtype`. Any other value must have that type already.
Val typed(const Term& term, Builder& builder, DType dtype);
Val cast(Val x, DType dtype);
Val map(Op op, Val x);
/// An integer `div` or `rem` by zero fails the run.
Val map(Op op, const Term& left, const Term& right);
Val where(Val condition, const Term& yes, const Term& no);
/// `x`, but the run fails wherever `holds` does not. In `message`, "{}" stands for an integer `x`.
Val require(Val x, Val holds, std::string message);

// clang-format off
inline Val operator+(const Term& a, const Term& b) { return map(Op::add, a, b); }
inline Val operator-(const Term& a, const Term& b) { return map(Op::sub, a, b); }
inline Val operator*(const Term& a, const Term& b) { return map(Op::mul, a, b); }
inline Val operator/(const Term& a, const Term& b) { return map(Op::div, a, b); }
inline Val operator&(const Term& a, const Term& b) { return map(Op::bit_and, a, b); }
inline Val operator|(const Term& a, const Term& b) { return map(Op::bit_or, a, b); }
inline Val operator<(const Term& a, const Term& b) { return map(Op::less, a, b); }
inline Val operator>(const Term& a, const Term& b) { return map(Op::less, b, a); }
inline Val operator<=(const Term& a, const Term& b) { return map(Op::less_equal, a, b); }
inline Val operator>=(const Term& a, const Term& b) { return map(Op::less_equal, b, a); }
inline Val equal(const Term& a, const Term& b) { return map(Op::equal, a, b); }
inline Val minimum(const Term& a, const Term& b) { return map(Op::min, a, b); }
inline Val maximum(const Term& a, const Term& b) { return map(Op::max, a, b); }
inline Val operator-(Val x) { return map(Op::neg, x); }
// clang-format on
/// The logical not of a bool tensor, and so no test for a null `Val`.
Val operator!(Val x);

/// With add, mul, min or max. The axes stay, with extent 1.
Val reduce(Op op, Val x, const Ints& axes);
/// A slide for every axis; padding counts as `op`'s identity.
Val window(Op op, Val x, const std::vector<Slide>& slides);
/// The form that the attention pattern looks for. Half floats are widened on the way.
Val softmax(Val x, std::int64_t axis);

// Whole kernels: graph/builder_kernels.cpp.

/// As NumPy's, for any type but bool.
Val matmul(Val a, Val b);
/// See `prim::Conv`; a slide for each axis of space.
Val conv(Val x, Val w, const std::vector<Slide>& slides, std::int64_t groups);
/// The running add or mul.
Val scan(Op op, Val x, std::int64_t axis);
/// int64: where the first `keep` along the axis are, in a stable order with NaN greatest.
Val argsort(Val x, std::int64_t axis, std::int64_t keep, bool descending);
/// `x` [rows, width], where row `places[i]` takes or is combined with `updates[i]`. The places are
/// checked in the run, and may count from the end.
Val scatter(Val x, Val places, Val updates, std::optional<Op> op);

/// A sparse tensor, as rows along all but its last axis. Only the runner makes one, and it has
/// checked the offsets and the columns.
struct SparseVal {
  Val offsets;  ///< int64 [rows + 1]
  Val columns;  ///< int64 [capacity]; past the last offset, zeros
  Val values;   ///< [capacity]; likewise
  Shape shape;
};

/// Ones; a weight for each entry; or a sparse tensor, which must have the same indices in the run.
using BagWeights = std::variant<std::monostate, Val, SparseVal>;

/// [rows, width]: the sums of `weights[e] * table[ids[e]]` over the entries of each row of `rows`.
/// `ids` is [capacity]. An id outside `table` [any, width] fails the run.
Val bag(const SparseVal& rows, Val ids, const BagWeights& weights, Val table,
        kernel::Pooling pooling = {});

}  // namespace roost::graph
