// How a table shard answers a batch of searches.
#include <algorithm>
#include <cmath>

#include "roost/limits.hpp"
#include "store/table_shard.hpp"

namespace roost {
namespace {

/// The key of the farthest hit within the radius. Rounding the radius as distances are rounded
/// keeps a hit whose distance was passed back as the radius.
float worst_key(Metric metric, std::optional<double> radius) {
  if (!radius) return infinity;
  if (std::isnan(*radius)) invalid("the radius is NaN");
  return flip_for_rank(metric, static_cast<float>(*radius));
}

}  // namespace

/// One request of a batch, and the hits that it has so far.
struct TableShard::Asker {
  Asker(const TableSpec& spec, Tensor checked, const SearchOptions& options, std::uint32_t rows,
        std::size_t place)
      : place(place), queries(std::move(checked)), worst(worst_key(spec.metric, options.radius)) {
    const std::int64_t wanted = options.k;
    if (wanted < 1) invalid("k is {}, but must be at least 1", wanted);
    k = std::min<std::int64_t>(wanted, rows);
    if (worst == infinity) {
      if (k > Limits::search_k) invalid("k is {}; the limit is {}", wanted, Limits::search_k);
      check_reply_size(count(), k * sizeof(Hit));
    }
    for (const std::string& name : options.columns) {
      const std::uint32_t column = column_index(spec, name);
      if (std::ranges::count(columns, column) == 0) columns.push_back(column);
    }
    offsets.reserve(count() + 1);
    offsets.push_back(0);
  }

  [[nodiscard]] std::size_t count() const { return queries.shape()[0]; }
  [[nodiscard]] bool has_all() const { return offsets.size() > count(); }

  /// With a radius, `k` is often only a generous cap, and a search costs more the larger it is.
  [[nodiscard]] std::uint32_t first_k() const { return worst == infinity ? k : std::min(k, 512U); }

  /// Whether the next query may have more hits than were found, all `tried` of which are its own.
  [[nodiscard]] bool wants_more(std::span<const Hit> found, std::uint32_t tried) const {
    return tried < k && tried <= Limits::search_k && found.size() == tried &&
           found.back().key <= worst;
  }

  /// Takes its share of the next query's hits, which may have been found for a wider goal.
  void take(std::span<const Hit> found) {
    const auto best = found.first(std::min<std::size_t>(found.size(), k));
    const auto end = std::ranges::upper_bound(best, worst, {}, &Hit::key);
    if (end - best.begin() > Limits::search_k) {
      fail(ErrorKind::exhausted, "query {} has more than {} hits; lower k or the radius",
           offsets.size() - 1, Limits::search_k);
    }
    hits.insert(hits.end(), best.begin(), end);
    offsets.push_back(std::ssize(hits));
    check_reply_size(hits.size(), sizeof(Hit));
  }

  std::size_t place;
  Tensor queries;
  float worst;
  std::uint32_t k = 0;
  std::vector<std::uint32_t> columns;
  std::vector<std::int64_t> offsets;
  std::vector<Hit> hits;
};

std::vector<std::variant<Hits, Error>> TableShard::search(std::span<const Search* const> requests,
                                                          Found& scratch) {
  if (may_repack(0)) review_centre(nullptr);
  const Selected selected = select(requests[0]->options.ids, requests[0]->options.where);
  std::vector<std::variant<Hits, Error>> replies(requests.size());
  std::vector<Asker> askers;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    try {
      askers.emplace_back(spec_, checked_queries(spec_, requests[i]->queries), requests[i]->options,
                          selected.rows.count, i);
    } catch (const Error& error) {
      replies[i] = error;
    }
  }
  if (selected.rows.count > 0 && !askers.empty()) scan(askers, selected.rows, scratch, false);
  for (Asker& asker : askers) replies[asker.place] = reply_to(asker);
  return replies;
}

Hits TableShard::search_on_device(const float* queries, std::int64_t count, std::int64_t k,
                                  Found& scratch) {
  if (may_repack(0)) review_centre(nullptr);
  // A lone asker's values are not read on the host.
  Asker asker(spec_, Tensor::view(queries, {count, spec_.dim}), {.k = k}, rows(), 0);
  if (rows() > 0) scan({&asker, 1}, {nullptr, rows()}, scratch, true);
  return reply_to(asker);
}

void TableShard::scan(std::span<Asker> askers, RowSet rows, Found& found, bool on_device) {
  SearchGoal goal{1, -infinity};
  std::vector<float> joined;
  for (const Asker& asker : askers) {
    goal = {std::max(goal.k, asker.first_k()), std::max(goal.worst_key, asker.worst)};
    const auto values = asker.queries.values<float>();
    if (askers.size() > 1) joined.insert(joined.end(), values.begin(), values.end());
  }
  std::span<const float> rest = askers.size() > 1 ? joined : askers[0].queries.values<float>();

  auto asker = askers.begin();
  Found more;
  for (std::size_t most = rest.size(); !rest.empty();) {
    const auto count = static_cast<std::uint32_t>(std::min(most, rest.size() / spec_.dim));
    try {
      device_.search(storage_.view(), rows, {rest.data(), count, on_device}, goal, found);
    } catch (const Error& error) {
      // Fewer queries need less scratch, so a nearly full device still answers.
      if (error.kind() != ErrorKind::exhausted || count == 1) throw;
      most = count / 2;
      continue;
    }
    const std::size_t answered = found.counts.size();
    for (std::size_t q = 0; q < answered; ++q) {
      while (asker->has_all()) ++asker;
      std::span<const Hit> hits(&found.hits[q * goal.k], found.counts[q]);
      for (std::uint32_t k = goal.k; asker->wants_more(hits, k);) {
        k = std::min<std::int64_t>({std::int64_t{16} * k, asker->k, Limits::search_k + 1});
        device_.search(storage_.view(), rows, {&rest[q * spec_.dim], 1}, {k, asker->worst}, more);
        hits = {more.hits.data(), more.counts[0]};
      }
      asker->take(hits);
    }
    rest = rest.subspan(answered * spec_.dim);
    centre_.note_search(found.scored / answered > rows.count / 50 + std::uint64_t{16} * goal.k);
  }
}

Hits TableShard::reply_to(Asker& asker) {
  asker.offsets.resize(asker.count() + 1);
  const std::int64_t count = std::ssize(asker.hits);
  Hits reply{std::move(asker.offsets), Tensor(DType::int64, {count}),
             Tensor(DType::float32, {count})};
  const auto ids = reply.all_ids.values<std::int64_t>();
  const auto distances = reply.all_distances.values<float>();
  for (std::int64_t i = 0; i < count; ++i) {
    ids[i] = asker.hits[i].id;
    distances[i] = flip_for_rank(spec_.metric, asker.hits[i].key);
  }
  if (!asker.columns.empty()) {
    std::vector<Slot> slots(count);
    std::ranges::transform(asker.hits, slots.begin(), &Hit::slot);
    reply.columns = read(slots, asker.columns, nullptr);
  }
  return reply;
}

}  // namespace roost
