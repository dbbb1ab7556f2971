// Convolutions want their channels last. That order is handed on through whatever lies between two
// of them, so that a network is transposed once on the way in and once on the way out.
#include <algorithm>
#include <numeric>

#include "graph/passes/passes.hpp"

namespace roost::graph {
namespace {

/// For each axis, a number that is greater the further out it lies. Empty for no preference.
using Depths = Ints;

AxisOrder order_of(const Depths& depths) {
  AxisOrder order(depths.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return depths[axis]; });
  return order;
}

Depths depths_of(const AxisOrder& order) {
  Depths depths(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) depths[order[i]] = std::ssize(order) - i;
  return depths;
}

/// Empty unless the shapes differ only in axes of extent 1.
Depths through_reshape(const Depths& depths, const Shape& from, const Shape& to) {
  Depths result(to.size());
  std::size_t next = 0;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    while (next < from.size() && from[next] == 1) ++next;
    if (next == from.size() || from[next] != to[axis]) return {};
    result[axis] = depths[next++];
  }
  return result;
}

Depths inherited(const Ir& ir, const Definition& value, const std::vector<Depths>& all) {
  if (value.is<prim::Conv>()) return depths_of(channels_last(value.shape.size()));
  const auto source = std::ranges::find_if(value.operands, [&](Id id) { return !all[id].empty(); });
  if (source == value.operands.end()) return {};
  if (value.is<prim::Map, prim::Cast, prim::Guard, prim::Reduce, prim::Concat>()) {
    return all[*source];
  }
  if (value.is<prim::Reshape>())
    return through_reshape(all[*source], ir[*source].shape, value.shape);
  Depths depths;
  if (const auto* view = value.as<prim::View>()) {
    std::int64_t last = 0;
    for (const auto [axis, by] : view->steps) {
      // A repeated axis stays beside the one before it, as in upsampling.
      depths.push_back(last = axis < 0 ? last : all[*source][axis]);
    }
    if (count_of(ir[*source].shape) * 64 < count_of(value.shape)) return {};
  }
  return depths;
}

}  // namespace

AxisOrder channels_last(std::size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

std::vector<AxisOrder> choose_layouts(const Ir& ir) {
  std::vector<Depths> depths(ir.size());
  std::vector<AxisOrder> orders(ir.size());
  for (Id id = 0; id < ir.size(); ++id) {
    depths[id] = inherited(ir, ir[id], depths);
    orders[id] = order_of(depths[id]);
  }
  // What a reader needs counts for more than what the operands had.
  for (const Definition& reader : ir.values) {
    if (reader.is<prim::Scan, prim::Sort, prim::Scatter, prim::Bag, prim::Matmul>()) {
      for (const Id operand : reader.operands) orders[operand].clear();
    } else if (reader.is<prim::Conv>()) {
      for (const Id operand : reader.operands) {
        if (ir[operand].shape.size() == 1 || ir[operand].is<prim::Attention>()) continue;
        orders[operand] = channels_last(reader.shape.size());
      }
    } else if (const auto* view = reader.as<prim::View>()) {
      // Heads are usually joined again after attention, which then costs nothing.
      const auto place = [&](int axis) {
        return std::ranges::find(view->steps, axis, &prim::View::Step::axis);
      };
      if (ir[reader.operands[0]].is<prim::Attention>() && place(2) < place(1)) {
        orders[reader.operands[0]] = {0, 2, 1, 3};
      }
    }
  }
  for (const Id output : ir.outputs) orders[output].clear();
  return orders;
}

}  // namespace roost::graph
