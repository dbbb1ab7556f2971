// Joins the replies of a table's shards into the reply that one shard would have given.
#include "actors/merge.hpp"

#include <algorithm>

#include "actors/flow.hpp"
#include "core/overloaded.hpp"
#include "store/inputs.hpp"
#include "store/merge_hits.hpp"
#include "store/picks.hpp"

namespace roost {
namespace {

template <class Part>
std::vector<Part> parts_as(std::vector<Answer>& replies) {
  std::vector<Part> parts;
  parts.reserve(replies.size());
  for (Answer& answer : replies) parts.push_back(std::get<Part>(std::move(answer.reply)));
  return parts;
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
    if (part.location != info.location) info.location = "mixed";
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
                     return merge_hits(search.options.k, spec.metric, parts_as<Hits>(parts));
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
