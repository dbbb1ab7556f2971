// The calls that wait for one device, and the batches that they form.
#include "actors/work_queue.hpp"

#include <algorithm>

#include "core/requests.hpp"

namespace roost {
namespace {

/// A scan gains nothing from more queries than this, and the first caller would wait for them.
constexpr std::int64_t queries_per_batch = 256;

/// Keeps the cost of forming a batch from growing with the queue.
constexpr std::size_t most_considered = 1024;

std::int64_t query_count(const ShardCall& call) {
  const Shape& shape = std::get<Search>(*call.request).queries.shape();
  return shape.size() == 2 ? shape[0] : 1;
}

}  // namespace

Batch WorkQueue::pop() {
  Batch batch;
  const auto take = [&](Waiting& waiting) {
    auto [errand, receiver] = std::move(waiting);
    if (errand.ticket && !errand.ticket->borrow())
      return receiver({timed_out(*errand.call.request)});
    if (errand.call.request) batch.calls.push_back(std::move(errand.call));
    batch.chore = std::move(errand.chore);
    batch.receivers.push_back(std::move(receiver));
  };
  for (; batch.receivers.empty() && !waiting_.empty(); waiting_.pop_front()) take(waiting_.front());
  if (batch.calls.empty() || !is_any_of<Search>(*batch.calls[0].request)) return batch;

  std::int64_t room = queries_per_batch - query_count(batch.calls[0]);
  std::size_t seen = 0;
  for (; room > 0 && seen < std::min(waiting_.size(), most_considered); ++seen) {
    const ShardCall& call = waiting_[seen].errand.call;
    if (!call.request) continue;
    const Request& request = *call.request;
    if (can_share_scan(batch.calls[0], call) && query_count(call) <= room) {
      room -= query_count(call);
      take(waiting_[seen]);
    } else if ((writes_rows(request) || binds_name(request)) &&
               call.record == batch.calls[0].record) {
      break;
    }
  }
  const auto end = waiting_.begin() + static_cast<std::ptrdiff_t>(seen);
  const auto taken = [](const Waiting& waiting) {
    return !waiting.errand.call.request && !waiting.errand.chore.work;
  };
  waiting_.erase(std::remove_if(waiting_.begin(), end, taken), end);
  return batch;
}

}  // namespace roost
