// Operators that read a shape, or give the same elements another.
#include <algorithm>

#include "graph/ops/common.hpp"

namespace roost::graph::ops {
namespace {

const Shape& input_shape(Call& c) {
  const SparseVal* x = c.sparse(0);
  return x != nullptr ? x->shape : c[0].shape();
}

Ints need_ints(Call& c, std::string_view name) {
  std::optional<Ints> list = c.ints(name, 1);
  if (!list) invalid("'{}' is missing", name);
  return std::move(*list);
}

Results shape_of(Call& c) {
  const Shape& shape = input_shape(c);
  const auto rank = std::ssize(shape);
  const auto place = [&](std::string_view name, std::int64_t fallback) {
    const std::int64_t given = c.integer(name, fallback);
    return std::clamp<std::int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  return c.b.ints(part(shape, place("start", 0), place("end", rank)));
}

Results lower_reshape(Call& c) {
  const Val x = c[0];
  Shape shape = need_ints(c, "shape");
  if (!flag(c, "allowzero")) {
    for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] == 0) shape[axis] = x.extent(axis);
    }
  }
  return reshape(x, std::move(shape));
}

Results lower_flatten(Call& c) {
  const Val x = c[0];
  std::int64_t axis = c.integer("axis", 1);
  if (axis != x.rank()) axis = x.axis(axis);
  return reshape(x, {product(part(x.shape(), 0, axis)), product(part(x.shape(), axis))});
}

Results lower_squeeze(Call& c) {
  if (const auto axes = c.ints("axes", 1); axes && !axes->empty()) return squeeze(c[0], *axes);
  Shape shape = c[0].shape();
  std::erase(shape, 1);
  return reshape(c[0], std::move(shape));
}

Results lower_unsqueeze(Call& c) {
  Shape shape = c[0].shape();
  Ints axes = need_ints(c, "axes");
  axes = distinct_axes(axes, std::ssize(shape) + std::ssize(axes));
  std::ranges::sort(axes);
  for (const std::int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(c[0], std::move(shape));
}

Results lower_transpose(Call& c) {
  Ints reversed = sequence(0, c[0].rank());
  std::ranges::reverse(reversed);
  return transpose(c[0], c.find<Ints>("perm").value_or(reversed));
}

Results expand(Call& c) {
  return broadcast_to(c[0], broadcast_shapes(c[0].shape(), need_ints(c, "shape")));
}

Results tile(Call& c) {
  if (c.opset < 6) unsupported("Tile needs opset 6 or later");
  const Val x = c[0];
  const Ints repeats = need_ints(c, "repeats");
  if (std::ssize(repeats) != x.rank()) {
    invalid("{} repeats do not suit shape {}", repeats.size(), to_string(x.shape()));
  }
  Shape single;
  Shape spread;
  Shape merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    single = join(std::move(single), {1, x.extent(axis)});
    spread = join(std::move(spread), {repeats[axis], x.extent(axis)});
    merged.push_back(times(repeats[axis], x.extent(axis)));
  }
  return reshape(broadcast_to(reshape(x, single), spread), merged);
}

Results depth_to_space(Call& c) {
  const Shape& in = with_rank("the input", c[0], 4).shape();
  const std::int64_t block = bounded("blocksize", c.need<std::int64_t>("blocksize"), 1);
  const std::int64_t depth = exact_quotient("channels", in[1], block * block);
  const Val blocks =
      choice(c, "mode", {"DCR", "CRD"}) == "DCR"
          ? transpose(reshape(c[0], {in[0], block, block, depth, in[2], in[3]}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(c[0], {in[0], depth, block, block, in[2], in[3]}),
                      {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {in[0], depth, times(in[2], block), times(in[3], block)});
}

Results space_to_depth(Call& c) {
  const Shape& in = with_rank("the input", c[0], 4).shape();
  const std::int64_t block = bounded("blocksize", c.need<std::int64_t>("blocksize"), 1);
  const std::int64_t rows = exact_quotient("rows", in[2], block);
  const std::int64_t columns = exact_quotient("columns", in[3], block);
  const Ints order =
      choice(c, "mode", {"DCR", "CRD"}) == "DCR" ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4};
  const Val blocks = transpose(reshape(c[0], {in[0], in[1], rows, block, columns, block}), order);
  return reshape(blocks, {in[0], times(in[1], block * block), rows, columns});
}

constexpr auto table = std::to_array<Operator>({
    {"DepthToSpace", depth_to_space, 1},
    {"Expand", expand, 2},
    {"Flatten", lower_flatten, 1},
    {"Reshape", lower_reshape, 2},
    {"Shape", shape_of, 1},
    {"Size", [](Call& c) -> Results { return c.b.integer(product(input_shape(c))); }, 1},
    {"SpaceToDepth", space_to_depth, 1},
    {"Squeeze", lower_squeeze, 2},
    {"Tile", tile, 2},
    {"Transpose", lower_transpose, 1},
    {"Unsqueeze", lower_unsqueeze, 2},
});

}  // namespace

Table shape_operators() {
  return table;
}

}  // namespace roost::graph::ops
