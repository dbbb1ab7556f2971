// Picks the items of a merged reply from the replies of a table's shards.
#pragma once

#include <algorithm>
#include <queue>

#include "roost/reply.hpp"

namespace roost {

/// Where an item of the merged reply comes from.
struct Pick {
  std::uint32_t shard;
  std::size_t item;
};
using Picks = std::vector<Pick>;

/// Appends up to `limit` picks from the sorted items that lie in `ranges[shard]`.
template <class KeyOf>
void pick_in_order(const std::vector<std::pair<std::size_t, std::size_t>>& ranges, KeyOf key_of,
                   std::size_t limit, Picks& picks) {
  const auto later = [&](Pick left, Pick right) { return key_of(right) < key_of(left); };
  std::priority_queue<Pick, Picks, decltype(later)> heads(later);
  for (std::uint32_t shard = 0; shard < ranges.size(); ++shard) {
    if (ranges[shard].first < ranges[shard].second) heads.push({shard, ranges[shard].first});
  }
  for (; limit > 0 && !heads.empty(); --limit) {
    const Pick head = picks.emplace_back(heads.top());
    heads.pop();
    if (head.item + 1 < ranges[head.shard].second) heads.push({head.shard, head.item + 1});
  }
}

/// Picks along the first axis of the tensors that `field` gives for each shard.
template <class Field>
Tensor gather(const Picks& picks, Field field) {
  Shape shape = field(0).shape();
  shape[0] = std::ssize(picks);
  Tensor merged(field(0).dtype(), std::move(shape));
  const std::size_t bytes = merged.bytes() / std::max<std::size_t>(picks.size(), 1);
  std::byte* out = merged.data();
  for (const auto [shard, item] : picks)
    out = std::copy_n(field(shard).data() + item * bytes, bytes, out);
  return merged;
}

template <class Part>
Tensor gather(const Picks& picks, const std::vector<Part>& parts, Tensor Part::*field) {
  return gather(picks, [&](std::uint32_t shard) -> const Tensor& { return parts[shard].*field; });
}

template <class Part>
std::vector<Column> gather_columns(const Picks& picks, std::vector<Part>& parts) {
  std::vector<Column> columns;
  for (std::size_t c = 0; c < parts[0].columns.size(); ++c) {
    Column& column = columns.emplace_back(Column{parts[0].columns[c].name});
    if (std::holds_alternative<Tensor>(parts[0].columns[c].values)) {
      column.values = gather(picks, [&](std::uint32_t shard) -> const Tensor& {
        return std::get<Tensor>(parts[shard].columns[c].values);
      });
      continue;
    }
    Strings& texts = column.values.emplace<Strings>();
    for (const auto [shard, item] : picks) {
      texts.push_back(std::move(std::get<Strings>(parts[shard].columns[c].values)[item]));
    }
  }
  return columns;
}

}  // namespace roost
