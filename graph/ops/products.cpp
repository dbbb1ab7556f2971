// Matrix products, Einsum and determinants.
#include "graph/ops/products.hpp"

#include "graph/ops/common.hpp"
#include "graph/ops/einsum.hpp"
#include "graph/ops/sparse.hpp"

namespace roost::graph::ops {
namespace {

Val scaled(Val x, double factor) {
  if (factor == 1) return x;
  return is_float(x.dtype()) ? x * factor : cast(cast(x, DType::float64) * factor, x.dtype());
}

Results gemm(Call& c) {
  if (c.opset < 7) flag(c, "broadcast");
  return finish_gemm(c, multiply(gemm_factors(c)), 2);
}

/// Every row meets every group, which reads the weights once and copies none of them.
Results grouped_matmul(Call& c) {
  const Val x = with_rank("the input", c[0], 2);
  Val weights = with_rank("the weights", c[1], 3);
  if (flag(c, "transB")) weights = transpose(weights, {0, 2, 1});
  const Val given = as_indices(with_rank("group_indices", c[2], 2));
  with_shape("group_indices", given, {x.extent(0), given.extent(1)});
  const Val groups = require(given, given >= 0, "group {} is negative");
  Val all = matmul(x, weights);
  if (c.has(3)) {
    all = all + unsqueeze(with_shape("the bias", c[3], {all.extent(0), all.extent(2)}), 1);
  }
  return gather(all, {unsqueeze(groups, 2), 0, 2}, join(groups.shape(), {all.extent(2)}));
}

/// Gaussian elimination with row pivoting; each step leaves a matrix one smaller.
Results determinant(Call& c) {
  constexpr std::int64_t largest = 256;
  Val x = real(with_least_rank("the input", c[0], 2));
  if (x.extent(-1) != x.extent(-2)) invalid("{} is not square", to_string(x.shape()));
  if (x.extent(-1) > largest) unsupported("Det takes at most {} rows", largest);
  Val result = full(c.b, join(part(x.shape(), 0, x.rank() - 2), {1, 1}), 1, x.dtype());
  for (std::int64_t rest = x.extent(-1) - 1; rest >= 0; --rest) {
    const Val best = place_of(Op::max, map(Op::abs, slice(x, -1, 0, 1)), -2);
    const Val row = c.b.positions(x.shape(), x.rank() - 2);
    x = take_along(x, where(equal(row, 0), best, where(equal(row, best), 0, row)), -2);
    const Val top = slice(x, -2, 0, 1);
    const Val pivot = slice(top, -1, 0, 1);
    result = result * where(equal(best, 0), pivot, -pivot);
    if (rest == 0) break;
    const Val below = slice(x, -2, 1, rest);
    const Val factors = slice(below, -1, 0, 1) / where(equal(pivot, 0), 1, pivot);
    x = slice(below - factors * top, -1, 1, rest);
  }
  return cast(squeeze(result, {-2, -1}), c[0].dtype());
}

constexpr auto table = std::to_array<Operator>({
    {"Det", determinant, 1},
    {"Einsum", [](Call& c) -> Results { return einsum(c.need<std::string>("equation"), c.all()); }},
    {"Gemm", gemm, 3},
    {"GroupedMatMul", grouped_matmul, 4},
    {"MatMul", [](Call& c) -> Results { return multiply(plain_factors(c)); }, 2},
});

}  // namespace

Factors plain_factors(Call& c) {
  const SparseVal* a = c.sparse(0);
  return {a != nullptr ? Lowered(*a) : Lowered(c[0]), c[1]};
}

Factors gemm_factors(Call& c) {
  Factors factors = plain_factors(c);
  with_rank("B", factors.b, 2);
  if (flag(c, "transB")) factors.b = transpose(factors.b, {1, 0});
  if (!flag(c, "transA")) return factors;
  if (c.sparse(0) != nullptr) unsupported("a sparse input cannot be transposed");
  if (c[0].rank() > 1) factors.a = move_axis(c[0], -1, -2);
  return factors;
}

Val multiply(const Factors& factors) {
  const auto* a = std::get_if<SparseVal>(&factors.a);
  return a != nullptr ? sparse_product(*a, factors.b) : matmul(std::get<Val>(factors.a), factors.b);
}

Val finish_gemm(Call& c, Val product, std::size_t bias) {
  const Val y = scaled(product, c.number("alpha", 1));
  const double beta = c.number("beta", 1);
  if (!c.has(bias) || beta == 0) return y;
  return y + broadcast_to(scaled(typed(c[bias], c.b, y.dtype()), beta), y.shape());
}

Table product_operators() {
  return table;
}

}  // namespace roost::graph::ops
