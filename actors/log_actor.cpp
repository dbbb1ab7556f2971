// The actor that commits to disk. What arrives during one sync shares the next.
#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/messages.hpp"
#include "core/fail.hpp"

namespace roost {
namespace {

constexpr std::chrono::milliseconds sync_estimate{2};

class Log final : public LogActor::base {
 public:
  Log(caf::actor_config& config, Disk* disk) : LogActor::base(config), disk_(disk) {}

 protected:
  behavior_type make_behavior() override {
    return {[this](Commit& commit) {
              auto promise = make_response_promise<Committed>();
              writers_.emplace_back(promise, commit.transactions.size());
              std::ranges::move(commit.transactions, std::back_inserter(waiting_));
              start_commit();
              return promise;
            },
            [](JobDone& job) { job.then(); }};
  }

 private:
  void start_commit() {
    if (is_busy_ || writers_.empty()) return;
    is_busy_ = true;
    std::chrono::nanoseconds estimate = sync_estimate;
    for (const Transaction& transaction : waiting_) {
      for (const Change& change : transaction)
        estimate += std::chrono::nanoseconds(3 * encoded_bytes(change));
    }
    run_job(
        *this, estimate,
        [disk = disk_, transactions = std::exchange(waiting_, {})] {
          try {
            return disk->commit(transactions);
          } catch (...) {
            return std::vector<Failure>(transactions.size(),
                                        Error(ErrorKind::unavailable, current_error().what()));
          }
        },
        [this, writers = std::exchange(writers_, {})](std::vector<Failure> failures) mutable {
          is_busy_ = false;
          start_commit();
          auto next = failures.begin();
          for (auto& [promise, count] : writers) {
            promise.deliver(Committed{{next, next + count}});
            next += count;
          }
        });
  }

  Disk* disk_;
  std::vector<Transaction> waiting_;
  /// Each with the number of its transactions.
  std::vector<std::pair<caf::typed_response_promise<Committed>, std::ptrdiff_t>> writers_;
  bool is_busy_ = false;
};

}  // namespace

LogActor spawn_log_actor(caf::actor_system& system, Disk* disk) {
  return system.spawn<Log, caf::lazy_init>(disk);
}

}  // namespace roost
