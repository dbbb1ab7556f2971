// Gathers and scatters.
#include "graph/ops/common.hpp"

namespace roost::graph::ops {
namespace {

Results lower_gather(Call& c) {
  const Val x = c[0];
  const int axis = x.axis(c.integer("axis", 0));
  // One constant index is a view.
  if (c[1].rank() == 0 && literal(c[1]) != nullptr) {
    const std::int64_t index = known_int(c[1]);
    const std::int64_t extent = x.extent(axis);
    if (index >= -extent && index < extent) return pick(x, axis, index + (index < 0 ? extent : 0));
  }
  return take(x, c[1], axis);
}

/// How many axes of `x`, after `skipped`, each row of `indices` names.
int index_depth(Val x, Val indices, std::int64_t skipped) {
  const std::int64_t depth = with_least_rank("indices", indices, 1).extent(-1);
  if (depth > x.rank() - skipped) {
    invalid("indices {} name more axes than {} has", to_string(indices.shape()),
            to_string(x.shape()));
  }
  return static_cast<int>(depth);
}

Results gather_nd(Call& c) {
  const Val x = c[0];
  const Val indices = c[1];
  const std::int64_t batch = bounded("batch_dims", c.integer("batch_dims", 0), 0);
  const int depth = index_depth(x, indices, batch);
  if (batch >= indices.rank() || part(x.shape(), 0, batch) != part(indices.shape(), 0, batch)) {
    invalid("{} and {} do not share {} batch axes", to_string(x.shape()),
            to_string(indices.shape()), batch);
  }
  const Shape outer = part(indices.shape(), 0, indices.rank() - 1);
  const Shape inner = part(x.shape(), batch + depth);
  std::vector<Subscript> subscripts;
  subscripts.reserve(x.rank());
  for (int axis = 0; axis < batch; ++axis) subscripts.emplace_back(axis);
  for (int i = 0; i < depth; ++i) {
    subscripts.emplace_back(reshape(slice(indices, -1, i, 1), join(outer, Shape(inner.size(), 1))));
  }
  for (int i = 0; i < std::ssize(inner); ++i) subscripts.emplace_back(indices.rank() - 1 + i);
  return gather(x, subscripts, join(outer, inner));
}

/// As `scatter`, but each row becomes the mean of itself and its updates. Integers round down.
Val scatter_mean(Val x, Val places, Val updates) {
  Builder& b = x.builder();
  DType wide = is_float(x.dtype()) ? DType::float64 : DType::int64;
  if (x.dtype() == DType::uint64) wide = DType::uint64;
  const Val old = cast(x, wide);
  const Val more = cast(typed(updates, b, x.dtype()), wide);
  const Val counts = scatter(full(b, {x.extent(0), 1}, 1, wide), places,
                             full(b, {places.size(), 1}, 1, wide), Op::add);
  if (is_float(wide)) return cast(scatter(old, places, more, Op::add) / counts, x.dtype());
  // Quotients and remainders are added apart, since the plain sum may overflow.
  const auto total = [&](Op op) {
    return scatter(map(op, old, counts), places, map(op, more, take(counts, places, 0)), Op::add);
  };
  const Val rest = total(Op::rem);
  return cast(total(Op::div) + (rest - modulo(rest, counts)) / counts, x.dtype());
}

std::string_view read_reduction(Call& c) {
  return choice(c, "reduction", {"none", "add", "mul", "min", "max", "mean"});
}

Val scatter_with(std::string_view reduction, Val x, Val places, Val updates) {
  if (reduction == "mean") return scatter_mean(x, places, updates);
  for (const Op op : {Op::add, Op::mul, Op::min, Op::max}) {
    if (kernel::info(op).name == reduction) return scatter(x, places, updates, op);
  }
  return scatter(x, places, updates, std::nullopt);
}

/// `places` count through the first `depth` axes of `x`.
Val scatter_rows(Val x, int depth, Val places, Val updates, std::string_view reduction) {
  const std::int64_t width = product(part(x.shape(), depth));
  const Val rows = reshape(x, {product(part(x.shape(), 0, depth)), width});
  return reshape(
      scatter_with(reduction, rows, flatten(places), reshape(updates, {places.size(), width})),
      x.shape());
}

/// The places among the first axes of `x` of a grid of `indices` that moves only along `axis`.
Val places_along(Val x, Val indices, int axis) {
  Val places = x.builder().integer(0);
  for (int i = 0; i < indices.rank(); ++i) {
    if (i != axis && indices.extent(i) > x.extent(i)) {
      invalid("indices {} reach outside {}", to_string(indices.shape()), to_string(x.shape()));
    }
    places = places * x.extent(i) + (i == axis ? checked_index(indices, x.extent(i))
                                               : x.builder().positions(indices.shape(), i));
  }
  return places;
}

Results scatter_elements(Call& c) {
  const Val x = c[0];
  const Val indices = with_rank("indices", c[1], x.rank());
  const Val places = places_along(x, indices, x.axis(c.integer("axis", 0)));
  return scatter_rows(x, x.rank(), places, with_shape("updates", c[2], indices.shape()),
                      read_reduction(c));
}

Results scatter_nd(Call& c) {
  const Val x = c[0];
  const Val indices = c[1];
  const int depth = index_depth(x, indices, 0);
  const Shape outer = part(indices.shape(), 0, indices.rank() - 1);
  Val places = full(c.b, outer, 0, DType::int64);
  for (int i = 0; i < depth; ++i) {
    places = places * x.extent(i) + checked_index(pick(indices, -1, i), x.extent(i));
  }
  const Val updates = with_shape("updates", c[2], join(outer, part(x.shape(), depth)));
  return scatter_rows(x, depth, places, updates, read_reduction(c));
}

Results tensor_scatter(Call& c) {
  const Val cache = c[0];
  const int axis = cache.axis(c.integer("axis", -2));
  if (axis == 0) invalid("the axis cannot be that of the batch");
  Shape shape = cache.shape();
  shape[axis] = with_rank("the update", c[1], cache.rank()).extent(axis);
  const Val update = with_shape("the update", c[1], shape);

  Val indices = c.b.positions(part(shape, 0, axis + 1), axis);
  if (c.has(2)) {
    const Val starts = as_indices(with_shape("write_indices", c[2], {shape[0]}));
    indices =
        indices + along(require(starts, starts >= 0, "write index {} is negative"), 0, axis + 1);
  }
  if (choice(c, "mode", {"linear", "circular"}) == "circular") {
    indices = modulo(indices, cache.extent(axis));
  }
  return scatter_rows(cache, axis + 1, places_along(cache, indices, axis), update, "none");
}

Results reverse_sequence(Call& c) {
  const Val x = c[0];
  const Ints axes =
      distinct_axes({c.integer("batch_axis", 1), c.integer("time_axis", 0)}, x.rank());
  const Val given = as_indices(with_shape("sequence_lens", c[1], {x.extent(axes[0])}));
  const Val lengths = along(require(given, (given >= 0) & (given <= x.extent(axes[1])),
                                    "length {} is outside the sequence"),
                            axes[0], x.rank());
  const Val time = c.b.positions(x.shape(), axes[1]);
  return take_along(x, where(time < lengths, lengths - 1 - time, time), axes[1]);
}

constexpr auto table = std::to_array<Operator>({
    {"Gather", lower_gather, 2},
    {"GatherElements",
     [](Call& c) -> Results { return take_along(c[0], c[1], c.integer("axis", 0)); }, 2},
    {"GatherND", gather_nd, 2},
    {"ReverseSequence", reverse_sequence, 2},
    {"Scatter", scatter_elements, 3},
    {"ScatterElements", scatter_elements, 3},
    {"ScatterND", scatter_nd, 3},
    {"TensorScatter", tensor_scatter, 3},
});

}  // namespace

Table indexing_operators() {
  return table;
}

}  // namespace roost::graph::ops
