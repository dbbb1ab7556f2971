// Coroutines for the coordinator's work of several steps, and what those steps can be.
#pragma once

#include <coroutine>
#include <exception>
#include <functional>

#include "actors/directory.hpp"
#include "actors/graph_meters.hpp"
#include "actors/pins.hpp"
#include "actors/placement.hpp"
#include "core/fail.hpp"
#include "store/disk.hpp"

namespace roost {

/// Starts at once, and frees itself at its end. It must catch what it throws, and take by value
/// whatever could go while it waits.
struct Flow {
  struct promise_type {  // NOLINT(readability-identifier-naming): the language names it
    static Flow get_return_object() { return {}; }
    static std::suspend_never initial_suspend() noexcept { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    static void return_void() {}
    static void unhandled_exception() { std::terminate(); }
  };
};

/// A step that has begun. Its result comes at once or in a later message to the coordinator. A
/// coroutine that returns one is a `Flow` whose result is that of the step.
template <class T>
class [[nodiscard]] Later {
  struct State {
    std::optional<T> value;
    std::coroutine_handle<> flow;
  };

 public:
  class promise_type {  // NOLINT(readability-identifier-naming): the language names it
   public:
    Later get_return_object() { return Later(state_); }
    static std::suspend_never initial_suspend() noexcept { return {}; }
    /// Only now have its variables gone, which may refer to those of the flow that awaits it.
    std::suspend_never final_suspend() noexcept {
      if (state_->flow) state_->flow.resume();
      return {};
    }
    void return_value(T value) { state_->value.emplace(std::move(value)); }
    static void unhandled_exception() { std::terminate(); }

   private:
    std::shared_ptr<State> state_ = std::make_shared<State>();
  };

  Later() : Later(std::make_shared<State>()) {}

  void set(T value) const {
    state_->value = std::move(value);
    if (state_->flow) state_->flow.resume();
  }

  [[nodiscard]] bool await_ready() const { return state_->value.has_value(); }
  void await_suspend(std::coroutine_handle<> flow) const { state_->flow = flow; }
  T await_resume() const { return std::move(*state_->value); }

 private:
  explicit Later(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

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

/// Whether a request for an existing object is a write that `write_rows` must take through its
/// steps.
bool takes_steps(const Record& record, const Request& request);

using Failure = std::optional<Error>;

/// The first failure among `answers`.
Failure first_failure(std::span<const Answer> answers);

/// What `work` throws.
template <class Work>
Failure attempt(const Work& work) {
  try {
    work();
    return std::nullopt;
  } catch (...) {
    return current_error();
  }
}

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
