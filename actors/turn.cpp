// Runs actors and their jobs on the thread that woke them.
#include "actors/turn.hpp"

#include <caf/actor_system.hpp>
#include <caf/ref_counted.hpp>
#include <caf/resumable.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>

namespace roost {
namespace {

/// Past this, an actor has the traffic to deserve a thread of the system.
constexpr std::size_t messages_per_turn = 64;

}  // namespace

class Job final : public caf::resumable, public caf::ref_counted {
 public:
  Job(std::chrono::nanoseconds estimate, std::function<void(caf::execution_unit&)> work)
      : estimate(estimate), work(std::move(work)) {}

  /// On a thread of the system, which then stays with a busy device from job to job.
  resume_result resume(caf::execution_unit* worker, std::size_t /*throughput*/) override {
    Turn turn(worker->system());
    std::exchange(work, nullptr)(turn);
    turn.take(std::chrono::nanoseconds::max(), [] { return false; });
    return done;
  }

  [[nodiscard]] subtype_t subtype() const override { return function_object; }
  void intrusive_ptr_add_ref_impl() override { ref(); }
  void intrusive_ptr_release_impl() override { deref(); }

  std::chrono::nanoseconds estimate;
  std::function<void(caf::execution_unit&)> work;
};

void Turn::exec_later(caf::resumable* woken) {
  if (auto* job = dynamic_cast<Job*>(woken)) {
    jobs_.push_back(job);
  } else {
    actors_.push_back(woken);
  }
}

void Turn::take(std::chrono::nanoseconds patience, const std::function<bool()>& satisfied) {
  while (true) {
    while (!actors_.empty()) {
      caf::resumable* actor = actors_.back();
      actors_.pop_back();
      if (actor->resume(this, messages_per_turn) == caf::resumable::resume_later) {
        system().scheduler().enqueue(actor);
      } else {
        intrusive_ptr_release(actor);
      }
    }
    Job* own = nullptr;
    for (Job* job : jobs_) {
      if (own == nullptr && job->estimate <= patience && !satisfied()) {
        own = job;
      } else {
        system().scheduler().enqueue(job);
      }
    }
    jobs_.clear();
    if (own == nullptr) return;
    patience -= own->estimate;
    own->work(*this);
    own->deref();
  }
}

void offload(caf::execution_unit& context, std::chrono::nanoseconds estimate,
             std::function<void(caf::execution_unit&)> work) {
  context.exec_later(new Job(estimate, std::move(work)));
}

}  // namespace roost
