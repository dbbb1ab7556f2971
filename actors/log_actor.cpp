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
              writers_.push_back(promise);
              waiting_.push_back(std::move(commit.transaction));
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
        [this,
         writers = std::exchange(writers_, {})](const std::vector<Failure>& failures) mutable {
          is_busy_ = false;
          start_commit();
          for (std::size_t i = 0; i < writers.size(); ++i)
            writers[i].deliver(Committed{failures[i]});
        });
  }

  Disk* disk_;
  std::vector<Transaction> waiting_;
  std::vector<caf::typed_response_promise<Committed>> writers_;
  bool is_busy_ = false;
};

}  // namespace

LogActor spawn_log_actor(caf::actor_system& system, Disk* disk) {
  return system.spawn<Log, caf::lazy_init>(disk);
}

}  // namespace roost
