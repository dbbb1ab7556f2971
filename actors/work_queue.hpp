// The calls that wait for one device, and the batches that they form.
#pragma once

#include <deque>
#include <vector>

#include "roost/client.hpp"
#include "store/store.hpp"

namespace roost {

/// Calls, and the callback of each.
struct Batch {
  std::vector<ShardCall> calls;
  std::vector<Callback> callbacks;
};

class WorkQueue {
 public:
  void push(ShardCall call, Callback done) {
    waiting_.push_back({std::move(call), std::move(done)});
  }
  [[nodiscard]] bool empty() const { return waiting_.empty(); }

  /// The oldest call and, if it is a search, later ones that can share its scan. None of those
  /// passes a write to its table.
  Batch pop();

 private:
  struct Waiting {
    ShardCall call;
    Callback done;
  };

  std::deque<Waiting> waiting_;
};

}  // namespace roost
