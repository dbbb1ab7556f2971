// Where the windows of a convolution lie, in three dimensions whatever its own number.
#pragma once

#include <algorithm>

#include "device/cpu/products/routines.hpp"

namespace roost::cpu::products {

struct Range {
  Index begin, end;

  [[nodiscard]] Index size() const { return end - begin; }
  [[nodiscard]] bool holds(Index i) const { return i >= begin && i < end; }
};

/// One of the pieces of `size` that `count` is cut into.
inline Range piece(Index index, Index size, Index count) {
  return {index * size, std::min(count, (index + 1) * size)};
}

/// The `i` below `count` for which `start + i * step` is below `extent` and not negative.
inline Range inside(Index start, Index step, Index count, Index extent) {
  const Index begin = start >= 0 ? 0 : std::min(count, (step - 1 - start) / step);
  const Index end = start >= extent ? 0 : std::min(count, (extent - 1 - start) / step + 1);
  return {begin, std::max(begin, end)};
}

struct Axis : kernel::Slide {
  Index in = 1;
  Index out = 1;
  Index x_stride = 0;

  [[nodiscard]] Index position(Index output, Index tap) const {
    return output * stride + tap * dilation - before;
  }
  /// Those of one output that miss the padding.
  [[nodiscard]] Range taps(Index output) const {
    return inside(position(output, 0), dilation, size, in);
  }
  /// The outputs at which all of these taps miss the padding.
  [[nodiscard]] Range outputs(Range taps) const {
    const Index begin = inside(position(0, taps.begin), stride, out, in).begin;
    return {begin, std::max(begin, inside(position(0, taps.end - 1), stride, out, in).end)};
  }
};

struct Geometry {
  /// A line of the output, along its last axis.
  struct Line {
    Index image, plane, row;
  };

  explicit Geometry(const kernel::Conv& conv);

  [[nodiscard]] Index lines() const { return images * axes[0].out * axes[1].out; }
  [[nodiscard]] Index pixels() const { return lines() * axes[2].out; }
  [[nodiscard]] Index taps() const { return axes[0].size * axes[1].size * axes[2].size; }
  [[nodiscard]] Line line(Index index) const {
    return {index / axes[1].out / axes[0].out, index / axes[1].out % axes[0].out,
            index % axes[1].out};
  }
  /// Where the input line that meets these taps of the first two axes begins.
  [[nodiscard]] Index offset(Line line, Index plane_tap, Index row_tap) const {
    return line.image * image_stride + axes[0].position(line.plane, plane_tap) * axes[0].x_stride +
           axes[1].position(line.row, row_tap) * axes[1].x_stride;
  }

  /// Copies a part of the matrix that has a row for each output pixel, holding one group's window.
  View gather(const Routines& routines, const float* x, Range pixels, Range depths,
              float* to) const;

  std::array<Axis, 3> axes;
  Index images, image_stride, channels, filters, groups;
};

}  // namespace roost::cpu::products
