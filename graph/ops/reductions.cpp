// Reductions and running totals.
#include "graph/ops/common.hpp"
#include "graph/ops/sparse.hpp"

namespace roost::graph::ops {
namespace {

using Reduction = Val (*)(Val x, const Ints& axes);

Ints reduced_axes(Call& c, std::int64_t rank) {
  Ints axes = c.ints("axes", 1).value_or(Ints{});
  const bool none_is_none = flag(c, "noop_with_empty_axes");
  return axes.empty() && !none_is_none ? sequence(0, rank) : distinct_axes(std::move(axes), rank);
}

Val finish(Call& c, Val reduced, const Ints& axes) {
  return flag(c, "keepdims", true) ? reduced : squeeze(reduced, axes);
}

template <Reduction reduction>
Results dense(Call& c) {
  if (c.sparse(0) != nullptr) {
    unsupported(
        "of the reductions, only ReduceSum, ReduceMean and ReduceLogSum take a sparse input");
  }
  const Val x = c[0];
  const Ints axes = reduced_axes(c, x.rank());
  return finish(c, cast(reduction(widen(x), axes), x.dtype()), axes);
}

/// For a function of each row's sum and length, which repeated indices cannot make wrong.
template <Reduction reduction, Val (*of_sums)(Val sums, std::int64_t length)>
Results dense_or_sparse(Call& c) {
  const SparseVal* x = c.sparse(0);
  if (x == nullptr) return dense<reduction>(c);
  const auto rank = std::ssize(x->shape);
  const Ints axes = reduced_axes(c, rank);
  if (axes != Ints{rank - 1}) unsupported("a sparse input is reduced only along its last axis");
  return finish(c, cast(of_sums(sparse_sums(*x), x->shape.back()), x->values.dtype()), axes);
}

Val as_float(Val x) {
  return is_float(x.dtype()) ? x : cast(x, DType::float64);
}

template <Op op>
Val fold(Val x, const Ints& axes) {
  return reduce(op, x, axes);
}

/// The sum of narrow integers may not fit their type, though their mean does.
Val average(Val x, const Ints& axes) {
  return mean(is_float(x.dtype()) || size_of(x.dtype()) == 8 ? x : cast(x, DType::int64), axes);
}

Val sum_of_sizes(Val x, const Ints& axes) {
  return sum(map(Op::abs, x), axes);
}

Val sum_of_squares(Val x, const Ints& axes) {
  return sum(x * x, axes);
}

Val length(Val x, const Ints& axes) {
  return map(Op::sqrt, sum_of_squares(as_float(x), axes));
}

Val log_sum(Val x, const Ints& axes) {
  return map(Op::log, sum(as_float(x), axes));
}

/// What to subtract before `exp`: the greatest, unless that would give infinity minus infinity.
Val shift_for(Val greatest) {
  return where(map(Op::abs, greatest) < infinity, greatest, 0);
}

Val log_sum_exp(Val x, const Ints& axes) {
  x = as_float(x);
  const Val shift = shift_for(reduce(Op::max, x, axes));
  return log_sum(map(Op::exp, x - shift), axes) + shift;
}

Val same_sums(Val sums, std::int64_t /*length*/) {
  return sums;
}

Val mean_of_sums(Val sums, std::int64_t length) {
  return sums / length;
}

Val log_of_sums(Val sums, std::int64_t /*length*/) {
  return map(Op::log, sums);
}

template <Op op>
Results arg_best(Call& c) {
  const int axis = c[0].axis(c.integer("axis", 0));
  return finish(c, place_of(op, c[0], axis, flag(c, "select_last_index")), {axis});
}

template <Op op>
Results running(Call& c) {
  Val x = widen(c[0]);
  const int axis = x.axis(known_int(c[1]));
  const bool is_reversed = flag(c, "reverse");
  if (is_reversed) x = flip(x, axis);
  if (flag(c, "exclusive")) x = pad_axis(x, axis, 1, -1, c.b.identity(op, x.dtype()));
  x = scan(op, x, axis);
  return cast(is_reversed ? flip(x, axis) : x, c[0].dtype());
}

/// By doubling, since no one shift suits every prefix.
Results running_log_sum_exp(Call& c) {
  Val x = real(c[0]);
  const int axis = x.axis(c.integer("axis", 0));
  const Val nothing = c.b.number(-infinity, x.dtype());
  for (std::int64_t step = 1; step < x.extent(axis); step = times(step, 2)) {
    const Val earlier = pad_axis(x, axis, step, -step, nothing);
    const Val high = maximum(x, earlier);
    x = high + map(Op::log1p, map(Op::exp, minimum(x, earlier) - shift_for(high)));
  }
  return cast(x, c[0].dtype());
}

constexpr auto table = std::to_array<Operator>({
    {"ArgMax", arg_best<Op::max>, 1},
    {"ArgMin", arg_best<Op::min>, 1},
    {"CumProd", running<Op::mul>, 2},
    {"CumSum", running<Op::add>, 2},
    {"LogCumSumExp", running_log_sum_exp, 1},
    {"ReduceL1", dense<sum_of_sizes>, 2},
    {"ReduceL2", dense<length>, 2},
    {"ReduceLogSum", dense_or_sparse<log_sum, log_of_sums>, 2},
    {"ReduceLogSumExp", dense<log_sum_exp>, 2},
    {"ReduceMax", dense<fold<Op::max>>, 2},
    {"ReduceMean", dense_or_sparse<average, mean_of_sums>, 2},
    {"ReduceMin", dense<fold<Op::min>>, 2},
    {"ReduceProd", dense<fold<Op::mul>>, 2},
    {"ReduceSum", dense_or_sparse<sum, same_sums>, 2},
    {"ReduceSumSquare", dense<sum_of_squares>, 2},
});

}  // namespace

Table reduction_operators() {
  return table;
}

}  // namespace roost::graph::ops
