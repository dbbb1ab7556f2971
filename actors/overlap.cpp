// Decides which writes to one table may be on their way to disk at once.
#include "actors/overlap.hpp"

#include <algorithm>

#include "core/overloaded.hpp"
#include "store/inputs.hpp"

namespace roost {
namespace {

/// Bounds the copies that prepared writes to one table hold.
constexpr std::size_t most_writes = 64;
/// Bounds the coordinator's work for a write. Larger ones pay for their own syncs.
constexpr std::size_t most_ids = 256;

}  // namespace

bool WritesUnderWay::admits(const TableSpec& spec, const Request& next) const {
  if (writes_.size() >= most_writes) return false;
  if (is_blind(spec, next)) return true;
  const Ids own = ids_of(next);
  return own && std::ranges::all_of(writes_, [&](const Ids& other) {
           return other && std::ranges::none_of(*own, [&](std::int64_t id) {
                    return std::ranges::binary_search(*other, id);
                  });
         });
}

WritesUnderWay::Handle WritesUnderWay::add(const Request& write) {
  return writes_.insert(writes_.end(), ids_of(write));
}

WritesUnderWay::Ids WritesUnderWay::ids_of(const Request& write) {
  const Tensor* ids = std::visit(
      Overloaded{[](const Upsert& upsert) { return &upsert.ids; },
                 [](const Update& update) { return &update.ids; },
                 [](const DeleteRows& remove) {
                   return remove.rows.ids && !remove.rows.where ? &*remove.rows.ids : nullptr;
                 },
                 [](const auto&) -> const Tensor* { return nullptr; }},
      write);
  // Borrowed memory may be gone, if the request has timed out.
  if (ids == nullptr || ids->is_view() || ids->size() > most_ids) return std::nullopt;
  try {
    const Tensor checked = checked_ids(*ids);
    const auto values = checked.values<std::int64_t>();
    std::vector sorted(values.begin(), values.end());
    std::ranges::sort(sorted);
    return sorted;
  } catch (const Error&) {
    return std::nullopt;  // Its shards will say what is wrong.
  }
}

}  // namespace roost
