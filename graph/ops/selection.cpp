// Operators that choose elements by their values.
#include "graph/ops/common.hpp"

namespace roost::graph::ops {
namespace {

Results top_k(Call& c) {
  const Val x = c[0];
  const int axis = x.axis(c.integer("axis", -1));
  const Ints k = c.ints("k", 1).value_or(Ints{});
  if (k.size() != 1 || k[0] < 0 || k[0] > x.extent(axis)) {
    invalid("k must be one number from 0 to {}", x.extent(axis));
  }
  flag(c, "sorted");  // They always are.
  const Val places = argsort(x, axis, k[0], flag(c, "largest", true));
  return {take_along(x, places, axis), places};
}

Results non_zero(Call& c) {
  const Val x = c[0];
  Val rest = unsqueeze(true_places(flatten(cast(x, DType::boolean))), 0);
  if (x.rank() == 0) return slice(rest, 0, 0, 0);
  Vals coordinates(x.rank());
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const std::int64_t extent = std::max<std::int64_t>(x.extent(axis), 1);
    coordinates[axis] = map(Op::rem, rest, extent);
    rest = rest / extent;
  }
  return concat(coordinates, 0);
}

Results compress(Call& c) {
  const auto axis = c.find<std::int64_t>("axis");
  const Val condition = typed(with_rank("the condition", c[1], 1), c.b, DType::boolean);
  return take(axis ? c[0] : flatten(c[0]), true_places(condition), axis.value_or(0));
}

/// The stable order of a matrix's rows, by one sort for each column.
Val row_order(Val rows) {
  constexpr std::int64_t widest = 1024;
  if (rows.extent(1) > widest) unsupported("Unique compares at most {} elements a slice", widest);
  const std::int64_t count = rows.extent(0);
  Val order = rows.builder().iota(count);
  for (std::int64_t column = rows.extent(1) - 1; column >= 0; --column) {
    order = take(order, argsort(take(pick(rows, 1, column), order, 0), 0, count, false), 0);
  }
  return order;
}

/// Whether each row is the first, or differs from the one before. NaNs count as equal.
Val starts_run(Val rows) {
  Builder& b = rows.builder();
  const Val place = b.iota(rows.extent(0));
  const Val previous = take(rows, maximum(place - 1, 0), 0);
  const Val same = equal(rows, previous) | (is_nan(rows) & is_nan(previous));
  return equal(place, 0) | !flatten(reduce(Op::min, same, {1}));
}

Results unique(Call& c) {
  const auto given_axis = c.find<std::int64_t>("axis");
  const Val x = given_axis ? c[0] : flatten(c[0]);
  const int axis = x.axis(given_axis.value_or(0));
  const Val slices = move_axis(x, axis, 0);
  const std::int64_t count = x.extent(axis);
  const Val rows = reshape(slices, {count, product(part(slices.shape(), 1))});

  const Val order = row_order(rows);
  const Val is_start = starts_run(take(rows, order, 0));
  const Val starts = true_places(is_start);
  Val firsts = take(order, starts, 0);
  Val counts = pad_axis(starts, 0, -1, 1, c.b.integer(count)) - starts;
  Val inverse =
      take(scan(Op::add, cast(is_start, DType::int64), 0) - 1, argsort(order, 0, count, false), 0);
  if (!flag(c, "sorted", true)) {
    const Val as_met = argsort(firsts, 0, starts.size(), false);
    firsts = take(firsts, as_met, 0);
    counts = take(counts, as_met, 0);
    inverse = take(argsort(as_met, 0, starts.size(), false), inverse, 0);
  }
  return {take(x, firsts, axis), firsts, inverse, counts};
}

constexpr auto table = std::to_array<Operator>({
    {"Compress", compress, 2},
    {"NonZero", non_zero, 1},
    {"TopK", top_k, 2},
    {"Unique", unique, 1},
});

}  // namespace

Table selection_operators() {
  return table;
}

}  // namespace roost::graph::ops
