// Helpers of the coordinator's flows.
#include "actors/flow.hpp"

#include "core/requests.hpp"

namespace roost {

std::vector<Errand> errands_for(const std::shared_ptr<const Request>& request,
                                const SharedRecord& record, Step step, const SharedTicket& ticket) {
  std::vector<Errand> errands;
  for (std::uint32_t shard = 0; shard < record->devices.size(); ++shard) {
    errands.push_back({{request, record, shard, step}, ticket});
  }
  return errands;
}

Errand sole_errand(const SharedRecord& record, const SharedTicket& ticket) {
  const Step step = ticket->terms().dumps ? Step::dump : Step::whole;
  return {{ticket->shared_request(), record, 0, step}, ticket};
}

bool takes_steps(const Record& record, const Ticket& ticket) {
  return writes_rows(ticket.request()) &&
         (record.durable || record.devices.size() > 1 || ticket.terms().replicator);
}

Failure first_failure(std::span<const Answer> answers) {
  for (const Answer& answer : answers) {
    if (const auto* error = std::get_if<Error>(&answer.reply)) return *error;
  }
  return std::nullopt;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Later<Failure> all_of(std::vector<Later<Failure>> steps) {
  Failure first;
  for (const Later<Failure>& step : steps) {
    const Failure failure = co_await step;
    if (!first) first = failure;
  }
  co_return first;
}

Later<Failure> Steps::perform(std::vector<Chore> chores) {
  std::vector<Later<Failure>> begun;
  begun.reserve(chores.size());
  for (Chore& chore : chores) begun.push_back(perform(std::move(chore)));
  return all_of(std::move(begun));
}

}  // namespace roost
