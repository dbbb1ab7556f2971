// The typed interfaces of a node's actors.
#pragma once

#include <atomic>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/mailbox_element.hpp>
#include <caf/typed_actor.hpp>
#include <memory>
#include <vector>

#include "actors/directory.hpp"
#include "roost/client.hpp"
#include "store/store.hpp"

namespace roost {

/// A client's request, which is answered through its callback.
struct Call {
  std::shared_ptr<const Request> request;
  Callback done;
};

struct Answer {
  Reply reply;
};

/// Tells a device actor that its batch has run.
struct Finished {
  std::vector<Reply> replies;
};

}  // namespace roost

// These never leave the process.
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(roost::Call)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(roost::ShardCall)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(roost::Answer)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(roost::Finished)

namespace roost {

using DeviceActor = caf::typed_actor<caf::reacts_to<Call>, caf::replies_to<ShardCall>::with<Answer>,
                                     caf::reacts_to<Finished>>;
using CoordinatorActor = caf::typed_actor<caf::reacts_to<Call>>;

struct DeviceHandle {
  DeviceActor actor;
  /// Only for its figures.
  std::shared_ptr<const Store> store;
};

DeviceActor spawn_device_actor(caf::actor_system& system, std::shared_ptr<Store> store,
                               std::atomic<std::uint64_t>& batches);
CoordinatorActor spawn_coordinator(caf::actor_system& system, Directory& directory,
                                   std::vector<DeviceHandle> devices);

/// Sends from outside an actor. A receiver that was idle is woken on `unit`.
template <class Actor, class Message>
void post(const Actor& receiver, Message message, caf::execution_unit& unit) {
  receiver->enqueue(
      caf::make_mailbox_element(nullptr, caf::make_message_id(), {}, std::move(message)), &unit);
}

}  // namespace roost
