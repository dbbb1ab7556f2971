// Joins the replies of a table's shards into the reply that one shard would have given.
#include "actors/merge.hpp"

#include <algorithm>
#include <queue>

#include "actors/flow.hpp"
#include "core/overloaded.hpp"
#include "device/scoring.hpp"
#include "store/inputs.hpp"

namespace roost {
namespace {

/// Where an item of the merged reply comes from.
struct Pick {
  std::uint32_t shard;
  std::size_t item;
};
using Picks = std::vector<Pick>;

template <class Part>
std::vector<Part> parts_as(std::vector<Answer>& replies) {
  std::vector<Part> parts;
  parts.reserve(replies.size());
  for (Answer& answer : replies) parts.push_back(std::get<Part>(std::move(answer.reply)));
  return parts;
}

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

/// Each shard has answered for its own ids in the order asked, leaving some out.
template <class Part>
Picks pick_as_asked(const Tensor& asked, const std::vector<Part>& parts) {
  Picks picks;
  std::vector<std::size_t> next(parts.size());
  const Tensor ids = checked_ids(asked);
  for (const std::int64_t id : ids.values<std::int64_t>()) {
    const std::uint32_t shard = shard_of(id, std::ssize(parts));
    const auto own = parts[shard].ids.template values<std::int64_t>();
    if (next[shard] < own.size() && own[next[shard]] == id) picks.push_back({shard, next[shard]++});
  }
  return picks;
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

Hits merge_hits(const Search& request, Metric metric, std::vector<Hits> parts) {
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
    pick_in_order(ranges, key_of, request.options.k, picks);
    offsets.push_back(std::ssize(picks));
  }
  return {std::move(offsets), gather(picks, parts, &Hits::all_ids),
          gather(picks, parts, &Hits::all_distances), gather_columns(picks, parts)};
}

Rows merge_rows(const GetRows& request, std::vector<Rows> parts) {
  const Picks picks = pick_as_asked(request.ids, parts);
  return {gather(picks, parts, &Rows::ids), gather(picks, parts, &Rows::vectors),
          gather_columns(picks, parts)};
}

DistanceMatrix merge_distances(const Distances& request, const std::vector<DistanceMatrix>& parts) {
  Picks picks;
  if (request.rows.ids) {
    picks = pick_as_asked(*request.rows.ids, parts);
  } else {
    std::vector<std::pair<std::size_t, std::size_t>> ranges;
    ranges.reserve(parts.size());
    for (const DistanceMatrix& part : parts) ranges.emplace_back(0, part.ids.size());
    const auto id_of = [&](Pick pick) {
      return parts[pick.shard].ids.values<std::int64_t>()[pick.item];
    };
    pick_in_order(ranges, id_of, SIZE_MAX, picks);
  }
  const std::int64_t queries = parts[0].matrix.shape()[0];
  Tensor matrix(DType::float32, {queries, std::ssize(picks)});
  float* out = matrix.values<float>().data();
  std::vector<const float*> lines(parts.size());
  for (std::int64_t query = 0; query < queries; ++query) {
    std::ranges::transform(parts, lines.begin(), [&](const DistanceMatrix& part) {
      return part.matrix.values<float>().data() + query * part.ids.size();
    });
    for (const auto [shard, item] : picks) *out++ = lines[shard][item];
  }
  return {gather(picks, parts, &DistanceMatrix::ids), std::move(matrix)};
}

ObjectInfo merge_info(const std::vector<ObjectInfo>& parts) {
  ObjectInfo info = parts[0];
  for (const ObjectInfo& part : std::span(parts).subspan(1)) {
    info.shape[0] += part.shape[0];
    info.bytes += part.bytes;
  }
  return info;
}

Count merge_counts(const std::vector<Count>& parts) {
  Count total;
  for (const Count part : parts) total.count += part.count;
  return total;
}

}  // namespace

Reply merge(const Request& request, const TableSpec& spec, std::vector<Answer> parts) {
  if (const Failure failure = first_failure(parts)) return *failure;
  try {
    return std::visit<Reply>(
        Overloaded{[&](const Search& search) {
                     return merge_hits(search, spec.metric, parts_as<Hits>(parts));
                   },
                   [&](const GetRows& get) { return merge_rows(get, parts_as<Rows>(parts)); },
                   [&](const Distances& distances) {
                     return merge_distances(distances, parts_as<DistanceMatrix>(parts));
                   },
                   [&](const Info&) { return merge_info(parts_as<ObjectInfo>(parts)); },
                   [&](const auto&) { return merge_counts(parts_as<Count>(parts)); }},
        request);
  } catch (...) {
    return current_error();
  }
}

std::chrono::nanoseconds estimate_merge(const std::vector<Answer>& parts) {
  std::size_t ns = 0;
  for (const Answer& part : parts) {
    ns += std::visit<std::size_t>(
        Overloaded{
            [](const Hits& hits) { return 40 * hits.all_ids.size(); },
            [](const Rows& rows) { return rows.vectors.bytes() / 4; },
            [](const DistanceMatrix& all) { return 20 * all.ids.size() + all.matrix.size(); },
            [](const auto&) { return 0; }},
        part.reply);
  }
  return std::chrono::nanoseconds(ns);
}

}  // namespace roost
