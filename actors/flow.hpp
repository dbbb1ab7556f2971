// The steps of which the coordinator's flows are made.
#pragma once

#include <functional>

#include "actors/directory.hpp"
#include "actors/graph_meters.hpp"
#include "actors/pins.hpp"
#include "actors/placement.hpp"
#include "core/later.hpp"
#include "store/disk.hpp"

namespace roost {

/// Work that has a device's store to itself, inside a `Store::Scope`. It may throw.
struct Chore {
  std::size_t device = 0;
  std::chrono::nanoseconds estimate{};
  std::function<void(Store&)> work;
};

/// A call for a device, or else a chore. With a ticket, it is skipped if that has timed out.
struct Errand {
  ShardCall call;
  SharedTicket ticket;
  Chore chore;
};

/// The same step of a request for every shard of an object.
std::vector<Errand> errands_for(const std::shared_ptr<const Request>& request,
                                const SharedRecord& record, Step step, const SharedTicket& ticket);

/// All of a request, for the one device that holds its object.
Errand sole_errand(const SharedRecord& record, const SharedTicket& ticket);

/// Whether a request for an existing object is a write that `write_rows` must take through its
/// steps.
bool takes_steps(const Record& record, const Ticket& ticket);

/// The first failure among `answers`.
Failure first_failure(std::span<const Answer> answers);

/// The first failure among `steps`, once all have ended.
Later<Failure> all_of(std::vector<Later<Failure>> steps);

/// What a node's actors share.
struct NodeParts {
  const Stores& stores;
  Directory& directory;
  Timer& timer;
  /// Null for a node in memory.
  Disk* disk;
  graph::Runtime& runtime;
  GraphMeters& meters;
  HostBudget& host;
  std::atomic<std::uint64_t>& open_streams;
  /// A request of the node's own, from any thread but an actor's. The node stays open for it.
  std::function<void(Request)> submit;
};

/// The coordinator, as its flows see it.
class Steps {
 public:
  Steps(const NodeParts& parts, std::uint64_t last_version)
      : parts_(parts), last_version_(last_version) {}
  virtual ~Steps() = default;

  /// Each goes to the device of its shard, in order.
  virtual Later<std::vector<Answer>> ask(const std::vector<Errand>& errands) = 0;
  /// It takes its place in the same queue.
  virtual Later<Failure> perform(Chore chore) = 0;
  Later<Failure> perform(std::vector<Chore> chores);
  /// It joins the next commit to disk.
  virtual Later<Failure> log(Transaction transaction) = 0;
  /// `work` runs off the actor.
  virtual Later<Failure> run(std::chrono::nanoseconds estimate, std::function<void()> work) = 0;
  /// `then` runs in the actor.
  virtual Timer::Alarm at(Deadline time, std::function<void()> then) = 0;
  /// Any thread but an actor's may call the result, to have something run in this actor.
  virtual std::function<void(std::function<void()>)> entrance() = 0;
  /// No write of the table's rows begins while the result lives.
  virtual std::shared_ptr<void> freeze(const std::string& table) = 0;
  /// The data of a stored graph has gone.
  virtual void forget_graph(std::uint64_t version) = 0;

  /// One count for all names, so that a deleted object's version never comes back.
  std::uint64_t next_version() { return ++last_version_; }

  [[nodiscard]] const NodeParts& parts() const { return parts_; }
  Pins& pins() { return pins_; }

 private:
  NodeParts parts_;
  Pins pins_;
  std::uint64_t last_version_;
};

}  // namespace roost
