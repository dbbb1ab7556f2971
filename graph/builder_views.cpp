// The primitives that move elements without changing them.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/convert.hpp"
#include "graph/builder.hpp"

namespace roost::graph {
namespace {

__extension__ using Wide = __int128;

prim::View whole(Val x) {
  prim::View map{Ints(x.rank())};
  for (int axis = 0; axis < x.rank(); ++axis) map.steps.push_back({axis, 1});
  return map;
}

void check_inside(Val x, const prim::View& map, const Shape& shape) {
  std::vector<Wide> low(map.offsets.begin(), map.offsets.end());
  std::vector<Wide> high = low;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto [moved, by] = map.steps[axis];
    if (moved >= 0) (by < 0 ? low : high).at(moved) += Wide{by} * (shape[axis] - 1);
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (low[axis] < 0 || high[axis] >= x.shape()[axis]) {
      invalid("a part of shape {} reaches outside axis {} of shape {}", to_string(shape), axis,
              to_string(x.shape()));
    }
  }
}

std::int64_t longer(std::int64_t extent, std::int64_t more) {
  if (__builtin_add_overflow(extent, more, &extent)) invalid("an axis overflows 63 bits");
  return extent;
}

}  // namespace

Shape broadcast_shapes(const Shape& left, const Shape& right) {
  Shape shape = left.size() >= right.size() ? left : right;
  const Shape& other = left.size() >= right.size() ? right : left;
  auto extent = shape.end() - std::ssize(other);
  for (const std::int64_t size : other) {
    if (*extent == 1) *extent = size;
    if (size != 1 && size != *extent) {
      invalid("shapes {} and {} do not broadcast", to_string(left), to_string(right));
    }
    ++extent;
  }
  return shape;
}

Val view(Val x, prim::View map, Shape shape) {
  if (std::ssize(map.offsets) != x.rank() || map.steps.size() != shape.size()) {
    invalid("shape {} has the wrong number of axes", to_string(x.shape()));
  }
  if (byte_size(x.dtype(), shape) > 0) {
    check_inside(x, map, shape);
  } else {
    std::ranges::fill(map.offsets, 0);
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    // A step that is never taken may be of any size, and would overflow a stride.
    prim::View::Step& step = map.steps[axis];
    if (step.by == 0 || step.axis < 0) {
      step = {};
    } else if (shape[axis] <= 1 || count_of(shape) == 0) {
      step.by = 1;
    }
  }
  return x.builder().add(std::move(map), {x}, x.dtype(), std::move(shape));
}

Val reshape(Val x, Shape shape) {
  const Shape asked = shape;
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    const auto rest = static_cast<std::int64_t>(byte_size(DType::uint8, shape));
    *open = rest == 0 ? -1 : x.size() / rest;
  }
  if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; }) ||
      static_cast<std::int64_t>(byte_size(DType::uint8, shape)) != x.size()) {
    invalid("shape {} cannot be reshaped to {}", to_string(x.shape()), to_string(asked));
  }
  return x.builder().add(prim::Reshape{}, {x}, x.dtype(), std::move(shape));
}

Val unsqueeze(Val x, std::int64_t axis) {
  if (axis < -x.rank() - 1 || axis > x.rank()) {
    invalid("shape {} has no place for a new axis {}", to_string(x.shape()), axis);
  }
  Shape shape = x.shape();
  shape.insert(shape.begin() + (axis < 0 ? axis + x.rank() + 1 : axis), 1);
  return reshape(x, std::move(shape));
}

Val transpose(Val x, const Ints& order) {
  prim::View map{Ints(x.rank())};
  Shape shape;
  std::uint64_t seen = 0;
  for (const std::int64_t axis : order) {
    map.steps.push_back({x.axis(axis), 1});
    shape.push_back(x.extent(axis));
    seen |= std::uint64_t{1} << x.axis(axis);
  }
  if (std::ssize(order) != x.rank() || seen + 1 != std::uint64_t{1} << x.rank()) {
    invalid("{} is no order of the axes of shape {}", to_string(order), to_string(x.shape()));
  }
  return view(x, std::move(map), std::move(shape));
}

Val move_axis(Val x, std::int64_t from, std::int64_t to) {
  Ints order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return transpose(x, order);
}

Val broadcast_to(Val x, const Shape& shape) {
  const int added = static_cast<int>(shape.size()) - x.rank();
  prim::View map{Ints(x.rank()), std::vector<prim::View::Step>(shape.size())};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (added >= 0 && x.shape()[axis] == shape[added + axis]) {
      map.steps[added + axis] = {axis, 1};
    } else if (added < 0 || x.shape()[axis] != 1) {
      invalid("shape {} does not broadcast to {}", to_string(x.shape()), to_string(shape));
    }
  }
  return view(x, std::move(map), shape);
}

Val slice(Val x, std::int64_t axis, std::int64_t start, std::int64_t count, std::int64_t step) {
  prim::View map = whole(x);
  Shape shape = x.shape();
  map.offsets[x.axis(axis)] = start;
  map.steps[x.axis(axis)].by = step;
  shape[x.axis(axis)] = count;
  return view(x, std::move(map), std::move(shape));
}

Val concat(const Vals& parts, std::int64_t axis) {
  if (parts.empty()) invalid("there is nothing to join");
  const Val first = parts[0];
  const int along = first.axis(axis);
  Shape shape = first.shape();
  shape[along] = 0;
  for (const Val part : parts) {
    Shape expected = first.shape();
    if (part.rank() == first.rank()) expected[along] = part.extent(along);
    if (part.dtype() != first.dtype() || part.shape() != expected) {
      invalid("{} {} and {} {} cannot be joined along axis {}", to_string(first.dtype()),
              to_string(first.shape()), to_string(part.dtype()), to_string(part.shape()), axis);
    }
    shape[along] = longer(shape[along], part.extent(along));
  }
  return first.builder().add(prim::Concat{along}, parts, first.dtype(), std::move(shape));
}

Val pad(Val x, const Ints& before, const Ints& after, Val fill) {
  if (std::ssize(before) != x.rank() || std::ssize(after) != x.rank()) {
    invalid("the padding does not suit shape {}", to_string(x.shape()));
  }
  fill = reshape(typed(fill, x.builder(), x.dtype()), {});
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const auto border = [&](std::int64_t width) {
      Shape shape = x.shape();
      shape[axis] = width;
      return broadcast_to(fill, shape);
    };
    x = concat({border(before[axis]), x, border(after[axis])}, axis);
  }
  return x;
}

std::int64_t slide_count(std::int64_t extent, const Slide& slide) {
  constexpr std::int64_t most = std::int64_t{1} << 31;
  const auto [size, stride, dilation, before, after] = slide;
  if (std::min({size, stride, dilation}) < 1 || std::min(before, after) < 0 ||
      std::max({size, stride, dilation, before, after}) >= most) {
    invalid("a window cannot have size {}, stride {}, dilation {} and padding {} and {}", size,
            stride, dilation, before, after);
  }
  const std::int64_t room = longer(extent, before + after) - slide.reach();
  if (room < 0) {
    invalid("a window that spans {} does not fit an axis of {}, padded by {} and {}", slide.reach(),
            extent, before, after);
  }
  return room / stride + 1;
}

Val unfold(Val x, const std::vector<Slide>& slides, Val fill) {
  const int rank = x.rank();
  if (std::ssize(slides) != rank) invalid("the window does not suit {}", to_string(x.shape()));
  Ints before;
  Ints after;
  Shape shape(2 * slides.size());
  prim::View map{Ints(rank), std::vector<prim::View::Step>(shape.size())};
  for (int axis = 0; axis < rank; ++axis) {
    const Slide& slide = slides[axis];
    const bool stays = slide == Slide{};
    shape[axis] = stays ? x.shape()[axis] : slide_count(x.shape()[axis], slide);
    shape[rank + axis] = slide.size;
    map.steps[axis] = {axis, slide.stride};
    map.steps[rank + axis] = {axis, slide.dilation};
    before.push_back(slide.before);
    after.push_back(slide.after);
  }
  return view(pad(x, before, after, fill), std::move(map), std::move(shape));
}

Val checked_index(Val indices, std::int64_t extent) {
  if (is_float(indices.dtype()) || indices.dtype() == DType::boolean) {
    invalid("indices must be integers, not {}", to_string(indices.dtype()));
  }
  const Val wide = cast(indices, DType::int64);
  const bool counts_back = is_signed_integer(indices.dtype());
  const Val checked = require(wide, (wide >= (counts_back ? -extent : 0)) & (wide < extent),
                              fmt::format("index {{}} is outside an axis of {}", extent));
  return counts_back ? where(checked < 0, checked + extent, checked) : checked;
}

Val gather(Val x, const std::vector<Subscript>& subscripts, const Shape& shape) {
  if (std::ssize(subscripts) != x.rank()) {
    invalid("{} indices do not suit shape {}", subscripts.size(), to_string(x.shape()));
  }
  const bool is_empty = byte_size(x.dtype(), shape) == 0;
  prim::Gather primitive;
  Vals operands{x};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::int64_t extent = x.shape()[axis];
    if (const int* followed = std::get_if<int>(&subscripts[axis])) {
      if (shape.at(*followed) > extent) {
        invalid("indices of shape {} reach outside {}", to_string(shape), to_string(x.shape()));
      }
      primitive.follows.push_back(*followed);
    } else {
      if (extent == 0 && !is_empty) invalid("every index is outside an axis of 0");
      primitive.follows.push_back(-1);
      const Val indices = checked_index(std::get<Val>(subscripts[axis]), extent);
      operands.push_back(broadcast_to(indices, shape));
    }
  }
  return x.builder().add(std::move(primitive), operands, x.dtype(), shape);
}

Val take(Val x, Val indices, std::int64_t axis) {
  const int along = x.axis(axis);
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + along), indices.shape().begin(), indices.shape().end());
  Shape aligned = indices.shape();
  aligned.resize(shape.size() - along, 1);
  std::vector<Subscript> subscripts;
  subscripts.reserve(x.rank());
  for (int other = 0; other < x.rank(); ++other) {
    subscripts.emplace_back(other < along ? other : other + indices.rank() - 1);
  }
  subscripts[along] = reshape(indices, std::move(aligned));
  return gather(x, subscripts, shape);
}

Val take_along(Val x, Val indices, std::int64_t axis) {
  if (indices.rank() != x.rank()) {
    invalid("indices of shape {} do not suit {}", to_string(indices.shape()), to_string(x.shape()));
  }
  std::vector<Subscript> subscripts;
  subscripts.reserve(x.rank());
  for (int other = 0; other < x.rank(); ++other) subscripts.emplace_back(other);
  subscripts[x.axis(axis)] = indices;
  return gather(x, subscripts, indices.shape());
}

}  // namespace roost::graph
