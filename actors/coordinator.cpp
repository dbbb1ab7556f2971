// The actor that handles what spans devices or the disk, and orders the writes to each name.
#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <deque>

#include "actors/backups.hpp"
#include "actors/merge.hpp"
#include "actors/messages.hpp"
#include "actors/overlap.hpp"
#include "actors/writes.hpp"
#include "core/requests.hpp"

namespace roost {
namespace {

Error stopped() {
  return {ErrorKind::unavailable, "part of the node has stopped"};
}

class Coordinator final : public CoordinatorActor::base, private Steps {
 public:
  Coordinator(caf::actor_config& config, const NodeParts* parts, std::uint64_t last_version,
              std::vector<DeviceActor> devices, LogActor log)
      : CoordinatorActor::base(config),
        Steps(*parts, last_version),
        devices_(std::move(devices)),
        log_(std::move(log)) {}

 protected:
  behavior_type make_behavior() override {
    return {[this](Call& call) {
              const SharedTicket ticket = call.ticket;
              if (is_any_of<ReadBackup>(ticket->request())) {
                backups_->read(ticket);
              } else if (call.in_order) {
                lanes_[name_in(ticket->request())].waiting.push_back(std::move(call));
                advance(name_in(ticket->request()));
              } else {
                dispatch(call, parts().directory.find(name_in(ticket->request())));
              }
            },
            [](JobDone& job) { job.then(); }};
  }

  void on_exit() override { backups_.reset(); }

 private:
  /// The requests for one name that must keep their order.
  struct Lane {
    std::deque<Call> waiting;
    WritesUnderWay writes;
    /// Set while those writes are all of its rows.
    SharedRecord table;
    bool is_advancing = false;

    [[nodiscard]] bool can_start(const Request& next) const {
      return writes.empty() || (table && writes.admits(table->table, next));
    }
  };

  void advance(const std::string& name) {
    Lane& lane = lanes_.at(name);
    // A flow that is refused at once comes back here before it has been left.
    if (std::exchange(lane.is_advancing, true)) return;
    while (!lane.waiting.empty() && lane.can_start(lane.waiting.front().ticket->request())) {
      const Call call = std::move(lane.waiting.front());
      lane.waiting.pop_front();
      start(call, lane);
    }
    lane.is_advancing = false;
    if (lane.writes.empty()) lanes_.erase(name);
  }

  void start(const Call& call, Lane& lane) {
    const Request& request = call.ticket->request();
    const SharedRecord record = parts().directory.find(name_in(request));
    if (!binds_name(request) &&
        (refusal(record.get(), request) || !takes_steps(*record, request))) {
      return dispatch(call, record);
    }
    const auto write = lane.writes.add(request);
    lane.table = binds_name(request) ? nullptr : record;
    const Finish finish = [this, &lane, call, write](Reply reply) {
      if (call.holds) parts().directory.release(*call.ticket);
      call.ticket->answer(std::move(reply));
      lane.writes.remove(write);
      advance(name_in(call.ticket->request()));
    };
    lane.table ? write_rows(*this, record, call.ticket, finish)
               : rebind_name(*this, call.ticket, finish);
  }

  /// Sends on a request that takes one step.
  void dispatch(const Call& call, const SharedRecord& record) {
    const SharedTicket& ticket = call.ticket;
    const Failure refused = refusal(record.get(), ticket->request());
    if (is_any_of<Wait>(ticket->request())) {
      parts().directory.await(ticket);
    } else if (!refused && record->devices.size() == 1) {
      post(device_of(*record, 0), DirectCall{{{ticket->shared_request(), record}, ticket}},
           *context());
    } else if (!refused) {
      read_shards(ticket, record);
    }
    if (call.holds) parts().directory.release(*ticket);
    if (refused && !is_any_of<Wait>(ticket->request())) ticket->answer(*refused);
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
  Flow read_shards(SharedTicket ticket, SharedRecord table) {
    const auto reading = ask(errands_for(ticket->shared_request(), table, Step::whole, ticket));
    std::vector<Answer> answers = co_await reading;
    const auto estimate = estimate_merge(answers);
    offload(*context(), estimate, [ticket, table, answers = std::move(answers)](auto&) mutable {
      ticket->answer(merge(ticket->request(), table->table, std::move(answers)));
    });
  }

  Later<std::vector<Answer>> ask(const std::vector<Errand>& errands) override {
    struct Gathering {
      std::vector<Answer> answers;
      std::size_t missing;
    };
    const auto gathering =
        std::make_shared<Gathering>(Gathering{std::vector<Answer>(errands.size()), errands.size()});
    Later<std::vector<Answer>> later;
    if (errands.empty()) later.set({});
    for (std::size_t i = 0; i < errands.size(); ++i) {
      const auto collect = [gathering, later, i](Answer answer) {
        gathering->answers[i] = std::move(answer);
        if (--gathering->missing == 0) later.set(std::move(gathering->answers));
      };
      const ShardCall& call = errands[i].call;
      request(device_of(*call.record, call.shard), caf::infinite, errands[i])
          .then([collect](Answer& answer) { collect(std::move(answer)); },
                [collect](caf::error&) { collect({stopped()}); });
    }
    return later;
  }

  Later<Failure> log(Transaction transaction) override {
    Later<Failure> later;
    request(log_, caf::infinite, Commit{std::move(transaction)})
        .then([later](Committed& done) { later.set(std::move(done.failure)); },
              [later](caf::error&) { later.set(stopped()); });
    return later;
  }

  Later<Failure> run(std::chrono::nanoseconds estimate, std::function<void()> work) override {
    Later<Failure> later;
    const auto attempt = [work = std::move(work)]() -> Failure {
      try {
        work();
        return std::nullopt;
      } catch (...) {
        return current_error();
      }
    };
    run_job(*this, estimate, attempt, [later](Failure failure) { later.set(std::move(failure)); });
    return later;
  }

  [[nodiscard]] const DeviceActor& device_of(const Record& record, std::uint32_t shard) const {
    return devices_[device_index(parts().stores, record.devices[shard])];
  }

  std::vector<DeviceActor> devices_;
  LogActor log_;
  std::map<std::string, Lane> lanes_;
  std::optional<Backups> backups_{static_cast<Steps&>(*this)};
};

}  // namespace

CoordinatorActor spawn_coordinator(caf::actor_system& system, const NodeParts& node,
                                   std::uint64_t last_version, std::vector<DeviceActor> devices,
                                   LogActor log) {
  return system.spawn<Coordinator, caf::lazy_init>(&node, last_version, std::move(devices),
                                                   std::move(log));
}

}  // namespace roost
