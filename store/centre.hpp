// Decides what a shard's rows are centred on before they are quantised, and when to look again.
// The centre changes how much a search prunes, and never its answer.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "roost/metric.hpp"

namespace roost {

class Centre {
 public:
  /// Enough for the mean to be off by a twentieth of the rows' spread.
  static constexpr std::size_t sample_rows = 400;

  Centre(std::size_t dim, Metric metric) : mean_(dim), metric_(metric) {}

  void note_changes(std::size_t rows) { changes_ += rows; }
  void note_search(bool pruned_badly) { bad_searches_ = pruned_badly ? bad_searches_ + 1 : 0; }

  /// Whether the table has doubled or turned over, or has changed somewhat and keeps pruning badly.
  /// Either way, the writes since the last review pay for packing every row again.
  [[nodiscard]] bool review_is_due(std::size_t rows, std::size_t incoming) const;

  /// Moves to the mean of a sample of the `rows`, if that is far enough to matter, and says so.
  bool review(std::span<float> sample, std::size_t rows);

  [[nodiscard]] std::span<const float> values() const { return mean_; }
  [[nodiscard]] float norm() const;

 private:
  std::vector<float> mean_;
  Metric metric_;
  std::size_t rows_at_review_ = 0;
  std::size_t changes_ = 0;
  std::size_t bad_searches_ = 0;
};

}  // namespace roost
