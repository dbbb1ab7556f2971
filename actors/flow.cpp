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

bool takes_steps(const Record& record, const Request& request) {
  return writes_rows(request) && (record.durable || record.devices.size() > 1);
}

Failure first_failure(std::span<const Answer> answers) {
  for (const Answer& answer : answers) {
    if (const auto* error = std::get_if<Error>(&answer.reply)) return *error;
  }
  return std::nullopt;
}

}  // namespace roost
