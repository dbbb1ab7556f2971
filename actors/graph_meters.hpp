// Counts the runs of the stored graphs.
#pragma once

#include <map>
#include <mutex>

#include "store/record.hpp"

namespace roost {

/// Any thread may use it.
class GraphMeters {
 public:
  /// An object has got its name, or lost it. Both ignore what is not a graph.
  void open(const Record& record);
  void close(const Record& record);

  void count_batch(std::uint64_t version, std::size_t requests, double queue_seconds,
                   double compute_seconds);

  /// By name.
  [[nodiscard]] std::vector<GraphStats> read() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::uint64_t, GraphStats> by_version_;
};

}  // namespace roost
