// The way back from a prepared weight to the stored one, where preparing only moves elements.
#include "graph/unpack.hpp"

#include <cstring>

#include "graph/indexing.hpp"

namespace roost::graph {
namespace {

/// Whether the view shows each element once.
bool is_permutation(const prim::View& view, const Shape& shape, Shape operand) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const int moved = view.steps[axis].axis;
    if (shape[axis] == 1) continue;
    if (moved < 0 || std::exchange(operand[moved], 1) != shape[axis]) return false;
  }
  return count_of(operand) == 1;
}

/// Deals dense elements of `width` bytes out to their places, and returns the first that is left.
const std::byte* deal(const std::byte* from, std::byte* to, std::int64_t width,
                      std::span<const std::int64_t> shape, const std::int64_t* strides) {
  if (shape.empty()) {
    std::memcpy(to, from, width);
    return from + width;
  }
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    from = deal(from, to + i * *strides * width, width, shape.subspan(1), strides + 1);
  }
  return from;
}

}  // namespace

Unpack invert(const Ir& formula) {
  constexpr int most_transposes = 4;
  Unpack unpack;
  int transposes = 0;
  const Definition* value = &formula[formula.outputs[0]];
  for (; is_view(*value); value = &formula[value->operands[0]]) {
    const auto* view = value->as<prim::View>();
    if (view == nullptr) continue;
    const Shape& operand = formula[value->operands[0]].shape;
    if (!is_permutation(*view, value->shape, operand) || ++transposes > most_transposes) return {};
    Unpack step = [layout = view_layout(*view, operand), shape = value->shape,
                   width = std::int64_t(size_of(value->dtype))](const std::byte* from,
                                                                std::byte* to) {
      deal(from, to + layout.offset * width, width, shape, layout.by.data());
    };
    unpack = unpack ? chain(std::move(unpack), bytes_of(*value), std::move(step)) : std::move(step);
  }
  return value->is<prim::Source>() ? unpack : Unpack();
}

Unpack chain(Unpack last, std::size_t bytes, Unpack first) {
  if (!last || !first) return {};
  return [last = std::move(last), bytes, first = std::move(first)](const std::byte* packed,
                                                                   std::byte* original) {
    Tensor between(DType::uint8, {static_cast<std::int64_t>(bytes)});
    last(packed, between.data());
    first(between.data(), original);
  };
}

}  // namespace roost::graph
