// A request from its admission to its one reply.
#include "actors/ticket.hpp"

#include "core/fail.hpp"
#include "core/overloaded.hpp"
#include "core/requests.hpp"
#include "core/tensors_in.hpp"
#include "core/text.hpp"

namespace roost {
namespace {

bool borrows_memory(const Request& request) {
  bool borrows = false;
  for_tensors_in(request, Overloaded{[&](const Tensor& tensor) { borrows |= tensor.is_view(); },
                                     [&](const GpuTensor& tensor) {
                                       borrows |= tensor.data && tensor.data.use_count() == 0;
                                     }});
  return borrows;
}

}  // namespace

Ticket::Ticket(Request request, const CallOptions& options, Callback done,
               std::shared_ptr<void> place, Terms terms)
    : place_(std::move(place)),
      request_(std::make_shared<const Request>(std::move(request))),
      source_(options.source),
      deadline_(options.deadline),
      done_(std::move(done)),
      terms_(std::move(terms)) {}

bool Ticket::borrow() {
  std::uint32_t state = state_;
  do {
    if ((state & (answered | overdue)) != 0) return false;
  } while (!state_.compare_exchange_weak(state, state + borrower));
  return true;
}

void Ticket::give_back() {
  if ((state_ -= borrower) == overdue) answer(timed_out(*request_));
}

void Ticket::answer(Reply reply) {
  if ((state_.fetch_or(answered) & answered) != 0) return;
  std::exchange(done_, nullptr)(std::move(reply));
}

void Ticket::expire() {
  const bool is_borrowed = state_.fetch_or(overdue) >= borrower;
  if (!is_borrowed || !borrows_memory(*request_)) answer(timed_out(*request_));
}

Error timed_out(const Request& request) {
  const std::string& name = name_in(request);
  if (is_any_of<Wait>(request)) {
    return {ErrorKind::timeout, fmt::format("{} was not written in time", quote(name))};
  }
  return {ErrorKind::timeout, fmt::format("the request{} has passed its deadline",
                                          name.empty() ? "" : " for " + quote(name))};
}

}  // namespace roost
