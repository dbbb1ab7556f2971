// The calls that wait for one device, and the batches that they form.
#pragma once

#include <deque>
#include <vector>

#include "actors/flow.hpp"

namespace roost {

using Receiver = std::function<void(Answer)>;

/// Calls or one chore, and who gets the answer to each.
struct Batch {
  std::vector<ShardCall> calls;
  std::vector<Receiver> receivers;
  Chore chore;
};

class WorkQueue {
 public:
  void push(Errand errand, Receiver receiver) {
    waiting_.push_back({std::move(errand), std::move(receiver)});
  }

  /// The oldest call, if any, and for a search later ones that can share its scan. None of those
  /// passes a write to its table. Calls that have timed out are answered so on the way.
  Batch pop();

 private:
  struct Waiting {
    Errand errand;
    Receiver receiver;
  };

  std::deque<Waiting> waiting_;
};

}  // namespace roost
