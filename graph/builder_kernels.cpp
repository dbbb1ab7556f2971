// The primitives that become kernels of their own.
#include <algorithm>

#include "core/convert.hpp"
#include "graph/builder.hpp"

namespace roost::graph {
namespace {

/// The narrowest type among those of `Sort` that holds every value.
DType widened(DType dtype) {
  if (size_of(dtype) >= 4) return dtype == DType::uint32 ? DType::int64 : dtype;
  return is_float(dtype) ? DType::float32 : DType::int32;
}

void check_factors(Val a, Val b) {
  typed(b, a.builder(), a.dtype());
  if (a.dtype() == DType::boolean) invalid("bool values cannot be multiplied");
}

Shape leading(Val x) {
  return {x.shape().begin(), x.shape().end() - 2};
}

Shape followed(Shape batch, std::int64_t rows, std::int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

Val zeros(Val like, const Shape& shape) {
  return broadcast_to(like.builder().integer(0, like.dtype()), shape);
}

/// Of two matrices, or stacks of them with one batch shape.
Val product(Val a, Val b) {
  Shape shape = followed(leading(a), a.extent(-2), b.extent(-1));
  if (a.extent(-1) == 0) return zeros(a, shape);
  return a.builder().add(prim::Matmul{}, {a, b}, a.dtype(), std::move(shape));
}

}  // namespace

Val matmul(Val a, Val b) {
  check_factors(a, b);
  if (a.rank() == 0 || b.rank() == 0 || a.extent(-1) != b.extent(b.rank() == 1 ? 0 : -2)) {
    invalid("matrices of shapes {} and {} cannot be multiplied", to_string(a.shape()),
            to_string(b.shape()));
  }
  const std::int64_t depth = a.extent(-1);
  if (b.rank() <= 2) {
    Shape shape(a.shape().begin(), a.shape().end() - 1);
    const Val rows = reshape(a, {count_of(shape), depth});
    if (b.rank() == 2) shape.push_back(b.extent(1));
    return reshape(product(rows, b.rank() == 1 ? unsqueeze(b, 1) : b), std::move(shape));
  }
  const Val left = a.rank() == 1 ? unsqueeze(a, 0) : a;
  Shape batch = broadcast_shapes(leading(left), leading(b));
  const Val result = product(broadcast_to(left, followed(batch, left.extent(-2), depth)),
                             broadcast_to(b, followed(batch, depth, b.extent(-1))));
  batch.push_back(b.extent(-1));
  return a.rank() == 1 ? reshape(result, std::move(batch)) : result;
}

Val conv(Val x, Val w, const std::vector<Slide>& slides, std::int64_t groups) {
  check_factors(x, w);
  const auto space = static_cast<int>(slides.size());
  if (space < 1 || x.rank() != space + 2 || w.rank() != x.rank() || groups < 1 ||
      x.extent(1) % groups != 0 || x.extent(1) / groups != w.extent(1) ||
      w.extent(0) % groups != 0) {
    invalid("an input of shape {} does not suit filters of shape {} in {} groups",
            to_string(x.shape()), to_string(w.shape()), groups);
  }
  Shape shape{x.extent(0), w.extent(0)};
  for (int axis = 0; axis < space; ++axis) {
    if (slides[axis].size != w.extent(2 + axis)) {
      invalid("the window's size differs from filters of shape {}", to_string(w.shape()));
    }
    shape.push_back(slide_count(x.extent(2 + axis), slides[axis]));
  }
  if (x.size() == 0) return zeros(x, shape);
  return x.builder().add(prim::Conv{slides, groups, {}}, {x, w}, x.dtype(), std::move(shape));
}

Val scan(Op op, Val x, std::int64_t axis) {
  if (x.dtype() == DType::boolean) invalid("bool values have no running sum");
  // Wrapping gives the same bits with a sign as without.
  const Val wide = cast(x, x.dtype() == DType::uint64 ? DType::int64 : widened(x.dtype()));
  return cast(x.builder().add(prim::Scan{op, x.axis(axis)}, {wide}, wide.dtype(), x.shape()),
              x.dtype());
}

Val argsort(Val x, std::int64_t axis, std::int64_t keep, bool descending) {
  if (keep < 0 || keep > x.extent(axis)) {
    invalid("{} elements cannot be taken from an axis of {}", keep, x.extent(axis));
  }
  const Val rows = move_axis(cast(x, widened(x.dtype())), axis, -1);
  Shape shape = rows.shape();
  shape.back() = keep;
  return move_axis(x.builder().add(prim::Sort{descending}, {rows}, DType::int64, std::move(shape)),
                   -1, axis);
}

Val scatter(Val x, Val places, Val updates, std::optional<Op> op) {
  updates = typed(updates, x.builder(), x.dtype());
  if (x.rank() != 2 || places.rank() != 1 || updates.shape() != Shape{places.size(), x.extent(1)}) {
    invalid("updates of shape {} do not suit {} places in shape {}", to_string(updates.shape()),
            places.size(), to_string(x.shape()));
  }
  places = checked_index(places, x.extent(0));
  if (updates.size() == 0) return x;
  if (x.size() == 0) invalid("every index is outside an axis of 0");
  const DType dtype = op ? widened(x.dtype()) : x.dtype();
  return cast(x.builder().add(prim::Scatter{op}, {cast(x, dtype), places, cast(updates, dtype)},
                              dtype, x.shape()),
              x.dtype());
}

Val bag(const SparseVal& rows, Val ids, const BagWeights& weights, Val table,
        kernel::Pooling pooling) {
  const auto* each = std::get_if<Val>(&weights);
  if (table.rank() != 2 || ids.shape() != rows.columns.shape() ||
      (each != nullptr && each->shape() != ids.shape())) {
    invalid("a table of shape {} does not suit a sparse tensor of shape {}",
            to_string(table.shape()), to_string(rows.shape));
  }
  if (is_float(ids.dtype())) invalid("ids must be integers, not {}", to_string(ids.dtype()));
  if (!is_float(table.dtype())) {
    fail(ErrorKind::unsupported, "a sparse product needs floats, not {}", to_string(table.dtype()));
  }
  if (table.extent(0) == 0) invalid("a table of shape {} has no rows", to_string(table.shape()));
  const DType dtype = widened(table.dtype());
  Vals operands{rows.offsets, cast(ids, DType::int64), cast(table, dtype)};
  if (each != nullptr) operands.push_back(cast(*each, dtype));
  if (const auto* own = std::get_if<SparseVal>(&weights)) {
    if (!std::equal(rows.shape.begin(), rows.shape.end() - 1, own->shape.begin(),
                    own->shape.end() - 1)) {
      invalid("the ids and the weights must have the same indices, but their rows differ");
    }
    operands.insert(operands.end(),
                    {cast(own->values, dtype), rows.columns, own->offsets, own->columns});
  }
  const Shape shape{rows.offsets.size() - 1, table.extent(1)};
  return cast(table.builder().add(prim::Bag{pooling}, operands, dtype, shape), table.dtype());
}

}  // namespace roost::graph
