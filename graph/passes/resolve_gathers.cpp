// Exporters write slices, and even "each row reads its own row", as gathers by ranges. As views
// they cost nothing, and it is plain which rows they touch.
#include <algorithm>

#include "graph/indexing.hpp"
#include "graph/passes/fold_constants.hpp"
#include "graph/passes/rewrite.hpp"

namespace roost::graph {
namespace {

/// The values as a function of their indices, if that is affine.
std::optional<Affine> fit(const Tensor& tensor) {
  const auto values = tensor.values<std::int64_t>();
  const Shape& shape = tensor.shape();
  const Ints strides = dense_strides(shape);
  Affine line{values[0], Ints(shape.size())};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    line.by[axis] = values[strides[axis]] - values[0];
    for (std::int64_t i = strides[axis]; i < std::ssize(values); ++i) {
      const bool has_previous = i / strides[axis] % shape[axis] > 0;
      if (has_previous && values[i] - values[i - strides[axis]] != line.by[axis])
        return std::nullopt;
    }
  }
  return line;
}

/// An index is mostly a broadcast of far fewer values, and only those are computed.
std::optional<Affine> fit_index(const Ir& ir, Id index, Folder& folder) {
  const auto* view = ir[index].as<prim::View>();
  const Id base = view != nullptr ? ir[index].operands[0] : index;
  if (!folder.is_constant(ir, base)) return std::nullopt;
  std::optional<Affine> inner = fit(folder.value(ir, base));
  if (!inner || view == nullptr) return inner;
  Affine outer{inner->offset};
  for (std::size_t axis = 0; axis < view->offsets.size(); ++axis) {
    outer.offset += view->offsets[axis] * inner->by[axis];
  }
  for (const auto [axis, by] : view->steps) outer.by.push_back(axis < 0 ? 0 : by * inner->by[axis]);
  return outer;
}

std::optional<prim::View> as_view(const Ir& ir, const Definition& gather, Folder& folder) {
  prim::View map{{}, std::vector<prim::View::Step>(gather.shape.size())};
  auto index = gather.operands.begin();
  for (const int followed : gather.as<prim::Gather>()->follows) {
    std::optional<Affine> line = Affine{0, Ints(gather.shape.size())};
    if (followed >= 0) {
      line->by[followed] = 1;
    } else if (!(line = fit_index(ir, *++index, folder))) {
      return std::nullopt;
    }
    for (std::size_t axis = 0; axis < gather.shape.size(); ++axis) {
      if (line->by[axis] == 0 || gather.shape[axis] == 1) continue;
      if (map.steps[axis].axis >= 0) return std::nullopt;
      map.steps[axis] = {static_cast<int>(map.offsets.size()), line->by[axis]};
    }
    map.offsets.push_back(line->offset);
  }
  return map;
}

}  // namespace

Ir resolve_gathers(const Ir& ir, const Program& program) {
  Folder folder(program);
  Rewriter next(ir);
  return next.run([&](Id id) {
    const Definition& value = ir[id];
    if (!value.is<prim::Gather>() || count_of(value.shape) == 0) return Val();
    const auto map = as_view(ir, value, folder);
    return map ? view(next[value.operands[0]], *map, value.shape) : Val();
  });
}

}  // namespace roost::graph
