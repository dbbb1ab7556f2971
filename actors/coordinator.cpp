// The actor that handles what spans devices or the disk, and orders the writes to each name.
#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <deque>

#include "actors/backups.hpp"
#include "actors/merge.hpp"
#include "actors/messages.hpp"
#include "actors/writes.hpp"
#include "core/requests.hpp"
#include "store/inputs.hpp"

namespace roost {
namespace {

/// Bounds the copies that one commit holds, and how long its first writer waits.
constexpr std::size_t writes_per_group = 256;
constexpr std::size_t bytes_per_group = std::size_t{16} << 20;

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
  /// The requests for one name that must keep their order. One flow of writes runs at a time.
  struct Lane {
    std::deque<Call> waiting;
    bool is_writing = false;
    bool is_advancing = false;
  };

  void advance(const std::string& name) {
    Lane& lane = lanes_.at(name);
    // A flow that is refused at once comes back here before it has been left.
    if (std::exchange(lane.is_advancing, true)) return;
    while (!lane.is_writing && !lane.waiting.empty()) start_next(name, lane);
    lane.is_advancing = false;
    if (!lane.is_writing) lanes_.erase(name);
  }

  void start_next(const std::string& name, Lane& lane) {
    std::vector<Call> group{std::move(lane.waiting.front())};
    lane.waiting.pop_front();
    const Request& first = group[0].ticket->request();
    const SharedRecord record = parts().directory.find(name);
    if (!binds_name(first) && (refusal(record.get(), first) || !takes_steps(*record, first))) {
      return dispatch(group[0], record);
    }
    std::vector<SharedTicket> tickets{group[0].ticket};
    for (std::size_t bytes = 0;
         writes_rows(first) && !lane.waiting.empty() && group.size() < writes_per_group;) {
      const Request& next = lane.waiting.front().ticket->request();
      if (const auto* upsert = std::get_if<Upsert>(&next)) bytes += upsert->vectors.bytes();
      if (bytes > bytes_per_group || !is_blind(record->table, next)) break;
      tickets.push_back(group.emplace_back(std::move(lane.waiting.front())).ticket);
      lane.waiting.pop_front();
    }
    lane.is_writing = true;
    const Finish finish = [this, name, &lane, group](std::vector<Reply> replies) {
      for (std::size_t i = 0; i < group.size(); ++i) {
        if (group[i].holds) parts().directory.release(*group[i].ticket);
        group[i].ticket->answer(std::move(replies[i]));
      }
      lane.is_writing = false;
      advance(name);
    };
    if (binds_name(first)) {
      rebind_name(*this, tickets[0], finish);
    } else {
      write_rows(*this, record, std::move(tickets), finish);
    }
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

  Later<std::vector<Failure>> log(std::vector<Transaction> transactions) override {
    Later<std::vector<Failure>> later;
    const std::size_t count = transactions.size();
    request(log_, caf::infinite, Commit{std::move(transactions)})
        .then([later](Committed& done) { later.set(std::move(done.failures)); },
              [later, count](caf::error&) { later.set(std::vector<Failure>(count, stopped())); });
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
