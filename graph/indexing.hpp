// Positions in an array as affine functions of a loop's indices, followed through views and
// reshapes.
#pragma once

#include "graph/ir.hpp"

namespace roost::graph {

/// offset + the loop's indices times `by`.
struct Affine {
  std::int64_t offset = 0;
  Ints by;

  auto operator<=>(const Affine&) const = default;
};

/// The loop's axis would do as two, of which the inner has `extent`.
struct Split {
  std::size_t axis;
  std::int64_t extent;
};

void split_axis(Shape& loop, Split split);

/// Why a position is not affine; without a split, no loop would make it so.
struct NotAffine {
  std::optional<Split> split;
};

/// `position` counts row-major through `shape`. Gives the same element's index times `strides`.
std::variant<Affine, NotAffine> restride(Affine position, const Shape& loop, const Shape& shape,
                                         const Ints& strides);

/// A view as an offset and strides into its operand, taken as dense.
Affine view_layout(const prim::View& view, const Shape& operand);

}  // namespace roost::graph
