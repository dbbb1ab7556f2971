// A request from its admission to its one reply.
#pragma once

#include <atomic>
#include <memory>

#include "actors/timer.hpp"
#include "roost/client.hpp"

namespace roost {

/// Any thread may use it.
class Ticket {
 public:
  /// `place` is the request's place among those pending, which it keeps while anyone works on it.
  Ticket(Request request, std::uint64_t source, Callback done, std::shared_ptr<void> place);

  /// Says whether work may go ahead, which it may not once the request has timed out.
  bool begin();
  /// Only the first reply is delivered.
  void answer(Reply reply);
  /// Answers `timeout`, unless work has begun on memory that the caller would then free.
  void expire();

  [[nodiscard]] bool is_answered() const { return state_ == State::answered; }
  [[nodiscard]] const Request& request() const { return *request_; }
  [[nodiscard]] const std::shared_ptr<const Request>& shared_request() const { return request_; }
  [[nodiscard]] std::uint64_t source() const { return source_; }

  /// For the thread that submitted it.
  void keep(Timer::Alarm alarm) { alarm_ = std::move(alarm); }

 private:
  enum class State : std::uint8_t { waiting, running, answered };

  std::shared_ptr<void> place_;
  std::shared_ptr<const Request> request_;
  std::uint64_t source_;
  Callback done_;
  Timer::Alarm alarm_;
  std::atomic<State> state_ = State::waiting;
};

using SharedTicket = std::shared_ptr<Ticket>;

/// The reply to a request whose deadline has passed.
Error timed_out(const Request& request);

}  // namespace roost
