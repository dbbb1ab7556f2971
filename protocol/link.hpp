// The client's side of one connection: sends requests in order, and gathers their replies.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "protocol/loop.hpp"
#include "roost/client.hpp"

namespace roost::protocol {

class Members;

struct Job {
  /// Without one, the reply is `Done` as soon as the connection is open.
  std::optional<Request> request;
  Deadline deadline;
  Callback done;
  /// Higher than that of any job before it.
  std::uint64_t ticket = 0;
};

/// Used only by the thread that drives its loop.
class Link {
 public:
  /// Begins to connect.
  Link(Loop& loop, Members& members);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  /// Answers what is pending with the reason that the link broke. Nothing is ever sent twice.
  ~Link();

  void submit(Job job);

  /// Answers a job with `timeout`, unless it has its answer. Its tensors are not read again.
  void interrupt(std::uint64_t ticket);

  /// Does so for the jobs that the node has left unanswered past their deadlines. Returns when
  /// that is next due.
  Deadline expire();

  /// Answers each `Wait` with `error`.
  void end_waits(const Error& error);

  /// Whether a job that was given up may still hold memory here or on the server, which driving
  /// the loop will free.
  [[nodiscard]] bool tidying() const;

  /// The connection is lost, or could not be made.
  [[nodiscard]] bool broken() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace roost::protocol
