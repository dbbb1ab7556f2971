// The actor that owns one device. It runs one batch at a time, and what arrives meanwhile becomes
// the next, so a lone request never waits.
#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/messages.hpp"
#include "actors/work_queue.hpp"

namespace roost {
namespace {

Answer do_chore(Store& store, std::function<void(Store&)>& work) {
  const Failure failure = attempt([&] {
    const Store::Scope scope(store);
    // What it has captured may be the device's, so that goes inside the scope too.
    std::exchange(work, nullptr)(store);
  });
  if (failure) store.note(*failure);
  return failure ? Answer{*failure} : Answer{};
}

class DeviceOwner final : public DeviceActor::base {
 public:
  DeviceOwner(caf::actor_config& config, Store* store, std::atomic<std::uint64_t>* batches)
      : DeviceActor::base(config), store_(store), batches_(batches) {}

 protected:
  behavior_type make_behavior() override {
    return {[this](DirectCall& call) {
              queue_.push(call.errand, [ticket = call.errand.ticket](Answer answer) {
                ticket->answer(std::move(answer.reply));
              });
              start_batch();
            },
            [this](Errand& errand) {
              auto promise = make_response_promise<Answer>();
              queue_.push(std::move(errand),
                          [promise](Answer answer) mutable { promise.deliver(std::move(answer)); });
              start_batch();
              return promise;
            },
            [](JobDone& job) { job.then(); }};
  }

 private:
  // The store belongs to the job until it reports back.
  void start_batch() {
    if (is_busy_) return;
    Batch batch = queue_.pop();
    if (batch.receivers.empty()) return;
    is_busy_ = true;
    ++*batches_;
    const auto estimate =
        batch.calls.empty() ? batch.chore.estimate : store_->estimate(batch.calls[0]);
    run_job(
        *this, estimate,
        [store = store_, calls = std::move(batch.calls),
         work = std::move(batch.chore.work)]() mutable {
          return calls.empty() ? std::vector{do_chore(*store, work)} : store->execute(calls);
        },
        [this, receivers = std::move(batch.receivers)](std::vector<Answer> answers) {
          // Answers leave in order, and starting a batch may answer calls that have timed out.
          for (std::size_t i = 0; i < answers.size(); ++i) receivers[i](std::move(answers[i]));
          is_busy_ = false;
          start_batch();
        });
  }

  Store* store_;
  std::atomic<std::uint64_t>* batches_;
  WorkQueue queue_;
  bool is_busy_ = false;
};

}  // namespace

DeviceActor spawn_device_actor(caf::actor_system& system, Store& store,
                               std::atomic<std::uint64_t>& batches) {
  return system.spawn<DeviceOwner, caf::lazy_init>(&store, &batches);
}

}  // namespace roost
