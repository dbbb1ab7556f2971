// What Resize and the sampling operators share.
#pragma once

#include "graph/builder.hpp"

namespace roost::graph::ops {

/// The weight of a sample at `distance` from the point that is wanted: a tent.
Val linear_weight(Val distance);

/// Likewise Keys' cubic, with parameter `a`.
Val cubic_weight(Val distance, double a);

/// int64: the whole `place`, or the nearest one along an axis of `extent`. NaN gives some place.
Val place_inside(Val place, std::int64_t extent);

/// One of the samples along an axis that a point is blended from.
struct Tap {
  Val place;   ///< int64, inside the axis
  Val weight;  ///< 0 for a sample that counts as zero
};
using Taps = std::vector<Tap>;

/// The two samples around `point`, of which those outside the axis are zeros.
Taps linear_taps(Val point, std::int64_t extent);

/// The sum of the weighted samples over every choice of one tap for each of the last axes of `x`.
/// `leading` subscripts the axes before those.
Val blend(Val x, const std::vector<Subscript>& leading, const std::vector<Taps>& axes,
          const Shape& shape);

}  // namespace roost::graph::ops
