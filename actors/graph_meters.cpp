// Counts the runs of the stored graphs.
#include "actors/graph_meters.hpp"

#include <algorithm>
#include <bit>

namespace roost {

void GraphMeters::open(const Record& record) {
  if (!record.graph) return;
  const std::lock_guard lock(mutex_);
  by_version_[record.version].name = record.name;
}

void GraphMeters::close(const Record& record) {
  if (!record.graph) return;
  const std::lock_guard lock(mutex_);
  by_version_.erase(record.version);
}

void GraphMeters::count_batch(std::uint64_t version, std::size_t requests, double queue_seconds,
                              double compute_seconds) {
  const std::lock_guard lock(mutex_);
  const auto found = by_version_.find(version);
  if (found == by_version_.end()) return;
  GraphStats& stats = found->second;
  stats.requests += requests;
  ++stats.batches;
  const std::size_t entries = std::bit_width(requests);
  stats.batch_sizes.resize(std::max(stats.batch_sizes.size(), entries));
  ++stats.batch_sizes[entries - 1];
  stats.largest_batch = std::max<std::uint64_t>(stats.largest_batch, requests);
  stats.queue_seconds += queue_seconds;
  stats.compute_seconds += compute_seconds;
}

std::vector<GraphStats> GraphMeters::read() const {
  std::vector<GraphStats> all;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [version, stats] : by_version_) all.push_back(stats);
  }
  std::ranges::sort(all, {}, &GraphStats::name);
  return all;
}

}  // namespace roost
