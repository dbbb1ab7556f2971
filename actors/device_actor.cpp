// The actor that owns one device. It runs one batch at a time, and what arrives meanwhile becomes
// the next, so a lone request never waits.
#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/messages.hpp"
#include "actors/turn.hpp"
#include "actors/work_queue.hpp"

namespace roost {
namespace {

class DeviceOwner final : public DeviceActor::base {
 public:
  DeviceOwner(caf::actor_config& config, std::shared_ptr<Store> store,
              std::atomic<std::uint64_t>* batches)
      : DeviceActor::base(config), store_(std::move(store)), batches_(batches) {}

 protected:
  behavior_type make_behavior() override {
    return {[this](Call& call) { accept({std::move(call.request)}, std::move(call.done)); },
            [this](ShardCall& call) {
              auto promise = make_response_promise<Answer>();
              accept(std::move(call),
                     [promise](Reply reply) mutable { promise.deliver(Answer{std::move(reply)}); });
              return promise;
            },
            [this](Finished& finished) {
              const std::vector<Callback> callbacks = std::exchange(running_, {});
              start_batch();
              for (std::size_t i = 0; i < callbacks.size(); ++i) {
                callbacks[i](std::move(finished.replies[i]));
              }
            }};
  }

 private:
  void accept(ShardCall call, Callback done) {
    queue_.push(std::move(call), std::move(done));
    start_batch();
  }

  // The store belongs to the job until it reports back.
  void start_batch() {
    if (!running_.empty() || queue_.empty()) return;
    Batch batch = queue_.pop();
    running_ = std::move(batch.callbacks);
    ++*batches_;
    const auto estimate = store_->estimate(batch.calls[0]);
    offload(*context(), estimate,
            [self = caf::actor_cast<DeviceActor>(this), store = store_.get(),
             calls = std::move(batch.calls)](caf::execution_unit& unit) mutable {
              Finished finished{store->execute(calls)};
              calls.clear();
              post(self, std::move(finished), unit);
            });
  }

  std::shared_ptr<Store> store_;
  std::atomic<std::uint64_t>* batches_;
  WorkQueue queue_;
  std::vector<Callback> running_;
};

}  // namespace

DeviceActor spawn_device_actor(caf::actor_system& system, std::shared_ptr<Store> store,
                               std::atomic<std::uint64_t>& batches) {
  return system.spawn<DeviceOwner, caf::lazy_init>(std::move(store), &batches);
}

}  // namespace roost
