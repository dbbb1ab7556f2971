// The typed interfaces of a node's actors.
#pragma once

#include <atomic>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/mailbox_element.hpp>
#include <caf/typed_actor.hpp>
#include <vector>

#include "actors/flow.hpp"
#include "actors/turn.hpp"

namespace roost {

/// A client's request for the one device that holds its object. It is answered through its ticket.
struct DirectCall {
  Errand errand;
};

/// A client's request for the coordinator.
struct Call {
  SharedTicket ticket;
  /// It waits for the writes to its name that came before.
  bool in_order = false;
  /// It holds its name in the directory.
  bool holds = false;
};

/// Tells the coordinator that the node waits to close, so nothing should be delayed.
struct Closing {};

struct Commit {
  Transaction transaction;
};

struct Committed {
  Failure failure;
};

/// Tells an actor that its job has run, and what to do about it.
struct JobDone {
  std::function<void()> then;
};

}  // namespace roost

// These never leave the process.
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(roost::DirectCall)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(roost::Call)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(roost::Closing)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(roost::Errand)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(roost::Answer)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(roost::Commit)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(roost::Committed)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(roost::JobDone)

namespace roost {

using DeviceActor =
    caf::typed_actor<caf::reacts_to<DirectCall>, caf::replies_to<Errand>::with<Answer>,
                     caf::reacts_to<JobDone>>;
using LogActor =
    caf::typed_actor<caf::replies_to<Commit>::with<Committed>, caf::reacts_to<JobDone>>;
using CoordinatorActor =
    caf::typed_actor<caf::reacts_to<Call>, caf::reacts_to<Closing>, caf::reacts_to<JobDone>>;

DeviceActor spawn_device_actor(caf::actor_system& system, Store& store,
                               std::atomic<std::uint64_t>& batches);
/// Without a disk, it must be sent nothing.
LogActor spawn_log_actor(caf::actor_system& system, Disk* disk);
/// `devices` are in the order of `node.stores`.
CoordinatorActor spawn_coordinator(caf::actor_system& system, const NodeParts& node,
                                   std::uint64_t last_version, std::vector<DeviceActor> devices,
                                   LogActor log);

/// Sends from outside an actor. A receiver that was idle is woken on `unit`.
template <class Actor, class Message>
void post(const Actor& receiver, Message message, caf::execution_unit& unit) {
  receiver->enqueue(
      caf::make_mailbox_element(nullptr, caf::make_message_id(), {}, std::move(message)), &unit);
}

/// Runs `work` outside the actor `self`, and then `then` inside it, with what `work` returned.
template <class Self, class Work, class Then>
void run_job(Self& self, std::chrono::nanoseconds estimate, Work work, Then then) {
  offload(
      *self.context(), estimate,
      [actor = caf::actor_cast<caf::strong_actor_ptr>(&self), work = std::optional(std::move(work)),
       then = std::move(then)](caf::execution_unit& unit) mutable {
        auto result = (*work)();
        work.reset();
        post(actor->get(), JobDone{[then = std::move(then), result = std::move(result)]() mutable {
               then(std::move(result));
             }},
             unit);
      });
}

}  // namespace roost
