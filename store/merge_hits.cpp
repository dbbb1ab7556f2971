// Joins the hits of a table's shards.
#include "store/merge_hits.hpp"

#include "device/scoring.hpp"
#include "store/picks.hpp"

namespace roost {

Hits merge_hits(std::int64_t k, Metric metric, std::vector<Hits> parts) {
  const auto key_of = [&](Pick pick) {
    Hits& part = parts[pick.shard];
    return Hit{flip_for_rank(metric, part.all_distances.values<float>()[pick.item]), 0,
               part.all_ids.values<std::int64_t>()[pick.item]};
  };
  Picks picks;
  std::vector<std::int64_t> offsets{0};
  std::vector<std::pair<std::size_t, std::size_t>> ranges(parts.size());
  for (std::size_t query = 0; query < parts[0].size(); ++query) {
    std::ranges::transform(parts, ranges.begin(), [&](const Hits& part) {
      const auto own = part.offsets.values<std::int64_t>();
      return std::pair(own[query], own[query + 1]);
    });
    pick_in_order(ranges, key_of, k, picks);
    offsets.push_back(std::ssize(picks));
  }
  return {std::move(offsets), gather(picks, parts, &Hits::all_ids),
          gather(picks, parts, &Hits::all_distances), gather_columns(picks, parts)};
}

}  // namespace roost
