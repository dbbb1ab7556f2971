// Decides what a shard's rows are centred on before they are quantised, and when to look again.
#include "store/centre.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "device/bounds.hpp"

namespace roost {
namespace {

double squares(std::span<const float> row) {
  return std::transform_reduce(row.begin(), row.end(), 0.0, std::plus(),
                               [](double value) { return value * value; });
}

}  // namespace

float Centre::norm() const {
  return static_cast<float>(std::sqrt(squares(mean_)));
}

bool Centre::review_is_due(std::size_t rows, std::size_t incoming) const {
  const std::size_t changes = changes_ + incoming;
  if (changes == 0 || rows + incoming == 0) return false;
  return changes >= std::min(rows, rows_at_review_) || (bad_searches_ >= 4 && changes >= rows / 16);
}

bool Centre::review(std::span<float> sample, std::size_t rows) {
  rows_at_review_ = rows;
  changes_ = bad_searches_ = 0;
  const std::size_t dim = mean_.size();
  const auto row = [&](std::size_t i) { return sample.subspan(i * dim, dim); };

  std::vector<double> norms(sample.size() / dim);
  for (std::size_t i = 0; i < norms.size(); ++i) {
    norms[i] = std::sqrt(squares(row(i)));
    if (metric_ != Metric::cosine) continue;
    for (float& value : row(i)) value = static_cast<float>(value / norms[i]);
    norms[i] = 1;
  }
  // One wild row must not drag the centre away from all the others.
  std::vector<double> sorted = norms;
  std::ranges::sort(sorted);
  const double longest = std::min<double>(8 * sorted[(sorted.size() - 1) / 2], greatest_norm);

  std::vector<double> sums(dim);
  double count = 0;
  double spread = 0;
  for (std::size_t i = 0; i < norms.size(); ++i) {
    if (norms[i] > longest) continue;
    std::ranges::transform(sums, row(i), sums.begin(), std::plus());
    spread += norms[i] * norms[i];
    ++count;
  }
  if (count == 0) return false;

  std::vector<float> mean(dim);
  double shift = 0;
  for (std::size_t i = 0; i < dim; ++i) {
    mean[i] = static_cast<float>(sums[i] / count);
    shift += std::pow(static_cast<double>(mean[i]) - mean_[i], 2);
    spread -= sums[i] * sums[i] / count;
  }
  if (shift <= std::max(0.0, spread / count / 16)) return false;
  mean_ = std::move(mean);
  return true;
}

}  // namespace roost
