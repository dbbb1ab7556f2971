// The attributes that say how a window slides over the axes of space.
#pragma once

#include "graph/operator.hpp"

namespace roost::graph::ops {

using Slides = std::vector<Slide>;

/// From strides, dilations and pads.
Slides explicit_slides(Call& c, const Shape& window);

/// Also from auto_pad.
Slides read_slides(Call& c, const Shape& space, const Shape& window);

/// For a convolution of `x` by `w`, which it checks against each other and kernel_shape.
Slides filter_slides(Call& c, Val x, Val w);

/// With slides that leave the batch and the channels alone in front.
Slides over_all_axes(Slides space);

}  // namespace roost::graph::ops
