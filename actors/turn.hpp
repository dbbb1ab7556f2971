// Runs actors and their jobs on the thread that woke them, since a hop between threads costs about
// as much as a whole search on a GPU.
#pragma once

#include <caf/execution_unit.hpp>
#include <caf/fwd.hpp>
#include <chrono>
#include <functional>
#include <vector>

#include "actors/inside_node.hpp"

namespace roost {

class Job;

/// A thread's turn at the actor system's work. Whatever is woken through it runs in `take`, or is
/// left to the system's own threads.
class Turn final : public caf::execution_unit {
 public:
  explicit Turn(caf::actor_system& system) : execution_unit(&system) {}

  void exec_later(caf::resumable* woken) override;

  /// Runs actors, whose handlers are brief. Until `satisfied`, it also runs jobs that are expected
  /// to take no more than `patience` in all.
  void take(std::chrono::nanoseconds patience, const std::function<bool()>& satisfied);

 private:
  InsideNode inside_;
  std::vector<caf::resumable*> actors_;
  std::vector<Job*> jobs_;
};

/// Has `work` run outside the calling actor, which goes on answering meanwhile. `work` must not
/// throw, and sends its messages through the unit that it is given.
void offload(caf::execution_unit& context, std::chrono::nanoseconds estimate,
             std::function<void(caf::execution_unit&)> work);

}  // namespace roost
