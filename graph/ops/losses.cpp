// Classification losses.
#include "graph/ops/common.hpp"

namespace roost::graph::ops {
namespace {

Val loss(Call& c, Val log_odds) {
  const Shape& shape = with_least_rank("the input", log_odds, 2).shape();
  const Val given = as_indices(with_shape("the labels", c[1], join({shape[0]}, part(shape, 2))));
  const auto ignored = c.find<std::int64_t>("ignore_index");
  const Val counts =
      ignored ? !equal(given, *ignored) : full(c.b, given.shape(), 1, DType::boolean);
  Val labels = where(counts, given, 0);
  labels = require(labels, labels >= 0, "label {} is negative");

  Val weights = cast(counts, log_odds.dtype());
  if (c.has(2)) {
    weights = where(counts, take(real(with_shape("the weights", c[2], {shape[1]})), labels, 0), 0);
  }
  const Val chosen = squeeze(take_along(log_odds, unsqueeze(labels, 1), 1), {1});
  Val y = where(counts, -chosen * weights, 0);
  const std::string_view reduction = choice(c, "reduction", {"mean", "sum", "none"});
  const Ints axes = sequence(0, y.rank());
  if (reduction != "none") y = squeeze(sum(y, axes), axes);
  if (reduction == "mean") y = y / squeeze(sum(weights, axes), axes);
  return cast(y, c[0].dtype());
}

Results cross_entropy(Call& c) {
  const Val log_odds = log_softmax(real(c[0]), 1);
  return {loss(c, log_odds), cast(log_odds, c[0].dtype())};
}

constexpr auto table = std::to_array<Operator>({
    {"NegativeLogLikelihoodLoss", [](Call& c) -> Results { return loss(c, real(c[0])); }, 3},
    {"SoftmaxCrossEntropyLoss", cross_entropy, 3},
});

}  // namespace

Table loss_operators() {
  return table;
}

}  // namespace roost::graph::ops
