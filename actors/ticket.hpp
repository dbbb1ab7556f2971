// A request from its admission to its one reply.
#pragma once

#include <atomic>
#include <memory>

#include "actors/terms.hpp"
#include "actors/timer.hpp"
#include "roost/client.hpp"

namespace roost {

/// Any thread may use it.
class Ticket {
 public:
  /// `place` is the request's place among those pending, which it keeps while anyone works on it.
  Ticket(Request request, const CallOptions& options, Callback done, std::shared_ptr<void> place,
         Terms terms = {});

  /// Says whether work may go ahead, which it may not once the request has timed out. The work
  /// may read the request's tensors until it gives them back, or the request is answered.
  bool borrow();
  void give_back();
  /// Only the first reply is delivered.
  void answer(Reply reply);
  /// Answers `timeout`, but not before memory that the caller would then free has been given back.
  void expire();

  [[nodiscard]] bool is_answered() const { return (state_ & answered) != 0; }
  /// Whether it has been answered, or has timed out.
  [[nodiscard]] bool is_over() const { return (state_ & (answered | overdue)) != 0; }
  [[nodiscard]] const Request& request() const { return *request_; }
  [[nodiscard]] const std::shared_ptr<const Request>& shared_request() const { return request_; }
  [[nodiscard]] std::uint64_t source() const { return source_; }
  [[nodiscard]] Deadline deadline() const { return deadline_; }
  [[nodiscard]] const Terms& terms() const { return terms_; }

  /// For the thread that submitted it.
  void keep(Timer::Alarm alarm) { alarm_ = std::move(alarm); }

 private:
  // The state is these flags, and above them a count of borrowers.
  static constexpr std::uint32_t answered = 1;
  static constexpr std::uint32_t overdue = 2;
  static constexpr std::uint32_t borrower = 4;

  std::shared_ptr<void> place_;
  std::shared_ptr<const Request> request_;
  std::uint64_t source_;
  Deadline deadline_;
  Callback done_;
  Terms terms_;
  Timer::Alarm alarm_;
  std::atomic<std::uint32_t> state_ = 0;
};

using SharedTicket = std::shared_ptr<Ticket>;

/// The reply to a request whose deadline has passed.
Error timed_out(const Request& request);

/// Borrows a request's tensors for its scope. Throws `timeout` if it is too late for that.
class Loan {
 public:
  explicit Loan(Ticket& ticket) : ticket_(ticket) {
    if (!ticket.borrow()) throw timed_out(ticket.request());
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { ticket_.give_back(); }

 private:
  Ticket& ticket_;
};

}  // namespace roost
