// Coroutines for the coordinator's work of several steps, and what those steps can be.
#pragma once

#include <coroutine>
#include <exception>
#include <functional>

#include "actors/directory.hpp"
#include "actors/placement.hpp"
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

/// A step that has begun. Its result comes in a later message to the coordinator, by when the flow
/// that began it awaits it.
template <class T>
class [[nodiscard]] Later {
 public:
  void set(T value) const {
    state_->value = std::move(value);
    if (state_->flow) state_->flow.resume();
  }

  [[nodiscard]] bool await_ready() const { return state_->value.has_value(); }
  void await_suspend(std::coroutine_handle<> flow) const { state_->flow = flow; }
  T await_resume() const { return std::move(*state_->value); }

 private:
  struct State {
    std::optional<T> value;
    std::coroutine_handle<> flow;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// Work for a device. With a ticket, it is skipped if that has timed out.
struct Errand {
  ShardCall call;
  SharedTicket ticket;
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

/// What a node's actors share.
struct NodeParts {
  const Stores& stores;
  Directory& directory;
  Timer& timer;
  /// Null for a node in memory.
  Disk* disk;
};

/// The coordinator, as its flows see it.
class Steps {
 public:
  Steps(const NodeParts& parts, std::uint64_t last_version)
      : parts_(parts), last_version_(last_version) {}
  virtual ~Steps() = default;

  /// Each goes to the device of its shard, in order.
  virtual Later<std::vector<Answer>> ask(const std::vector<Errand>& errands) = 0;
  /// It joins the next commit to disk.
  virtual Later<Failure> log(Transaction transaction) = 0;
  /// `work` runs off the actor.
  virtual Later<Failure> run(std::chrono::nanoseconds estimate, std::function<void()> work) = 0;

  /// One count for all names, so that a deleted object's version never comes back.
  std::uint64_t next_version() { return ++last_version_; }

  [[nodiscard]] const NodeParts& parts() const { return parts_; }

 private:
  NodeParts parts_;
  std::uint64_t last_version_;
};

}  // namespace roost
