// Divides affine positions by extents. That is exact wherever the remainder never carries.
#include "graph/indexing.hpp"

#include <cstdlib>
#include <numeric>

namespace roost::graph {
namespace {

struct Axis {
  std::int64_t extent;
  std::int64_t stride;
};

/// Innermost first. The fewer axes, the fewer divisions that can fail.
std::vector<Axis> coalesce(const Shape& shape, const Ints& strides) {
  std::vector<Axis> axes;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (!axes.empty() && axes.back().stride * axes.back().extent == strides[axis]) {
      axes.back().extent *= shape[axis];
    } else {
      axes.push_back({shape[axis], strides[axis]});
    }
  }
  return axes;
}

/// Leaves the quotient in `position`.
std::variant<Affine, NotAffine> take_remainder(Affine& position, const Shape& loop,
                                               std::int64_t extent) {
  Affine rest{position.offset % extent, Ints(loop.size())};
  position.offset /= extent;
  std::int64_t low = rest.offset;
  std::int64_t high = rest.offset;
  std::optional<Split> split;
  for (std::size_t axis = 0; axis < loop.size(); ++axis) {
    const std::int64_t by = rest.by[axis] = position.by[axis] % extent;
    position.by[axis] /= extent;
    if (by == 0) continue;
    // After this many steps the remainder is back where it began.
    const std::int64_t period = extent / std::gcd(extent, by);
    if (loop[axis] > period && loop[axis] % period == 0) split = {axis, period};
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(by, loop[axis] - 1, &reach) || std::abs(reach) >= extent) {
      high = extent;
    } else {
      (by < 0 ? low : high) += reach;
    }
  }
  if (low < 0 || high >= extent) return NotAffine{split};
  return rest;
}

void accumulate(Affine& sum, const Affine& term, std::int64_t factor) {
  sum.offset += term.offset * factor;
  for (std::size_t axis = 0; axis < sum.by.size(); ++axis) sum.by[axis] += term.by[axis] * factor;
}

}  // namespace

void split_axis(Shape& loop, Split split) {
  loop[split.axis] /= split.extent;
  loop.insert(loop.begin() + static_cast<std::ptrdiff_t>(split.axis) + 1, split.extent);
}

std::variant<Affine, NotAffine> restride(Affine position, const Shape& loop, const Shape& shape,
                                         const Ints& strides) {
  const std::vector<Axis> axes = coalesce(shape, strides);
  Affine result{0, Ints(loop.size())};
  for (std::size_t i = 0; i + 1 < axes.size(); ++i) {
    auto rest = take_remainder(position, loop, axes[i].extent);
    if (std::holds_alternative<NotAffine>(rest)) return rest;
    accumulate(result, std::get<Affine>(rest), axes[i].stride);
  }
  if (!axes.empty()) accumulate(result, position, axes.back().stride);
  return result;
}

Affine view_layout(const prim::View& view, const Shape& operand) {
  const Ints strides = dense_strides(operand);
  Affine layout{
      std::inner_product(strides.begin(), strides.end(), view.offsets.begin(), std::int64_t{0})};
  layout.by.reserve(view.steps.size());
  for (const auto [axis, by] : view.steps) layout.by.push_back(axis < 0 ? 0 : by * strides[axis]);
  return layout;
}

}  // namespace roost::graph
