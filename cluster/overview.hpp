// The requests about the cluster as a whole: its names, figures and nodes.
#pragma once

#include "cluster/peers.hpp"
#include "cluster/view.hpp"

namespace roost::cluster {

class Overview {
 public:
  explicit Overview(Parts& parts);

  /// Counts a client's request.
  void count() { ++requests_; }

  Later<Reply> list(const List& list, Deadline deadline);
  Later<Reply> wait(const Wait& wait, Deadline deadline);
  Later<Reply> stats(Deadline deadline);
  [[nodiscard]] Nodes nodes() const;
  Later<Reply> manage(const ManageNode& order, Deadline deadline);

 private:
  Later<Stats> own_stats();

  Parts& parts_;
  std::uint64_t requests_ = 0;
  std::multimap<std::string, Signal*> waits_;
};

}  // namespace roost::cluster
