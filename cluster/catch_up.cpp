// Brings another node's copy of a table's shard or a ring up to the primary's, while writes go on.
#include "cluster/catch_up.hpp"

#include "cluster/keeper.hpp"
#include "cluster/placement.hpp"
#include "store/inputs.hpp"

namespace roost::cluster {
namespace {

/// After these, writes wait for the rest however much that is.
constexpr int most_rounds = 8;

}  // namespace

Duration time_to_write(std::size_t bytes) {
  return 20s + std::chrono::nanoseconds(100 * bytes);
}

void CatchUp::note(const Request& write, const Ids& deleted) {
  dirty_.insert(dirty_.end(), deleted.begin(), deleted.end());
  const auto add = [&](const Tensor& given) {
    const Tensor ids = checked_ids(given);
    std::ranges::copy(ids.values<std::int64_t>(), std::back_inserter(dirty_));
  };
  if (const auto* upsert = std::get_if<Upsert>(&write)) add(upsert->ids);
  if (const auto* update = std::get_if<Update>(&write)) add(update->ids);
}

Later<Done> CatchUp::approach() {
  const TableSpec& spec = piece_.entry->table;
  const BeginCatchUp begin{local_, attempt_, device_for(parts_, *piece_.entry, node_)};
  const Digest theirs = co_await parts_.peers.call(node_, begin, parts_.after(a_long_time));
  if (piece_.entry->kind == ObjectKind::ring) co_return Done{};

  Ids differing;
  if (theirs.ids.size() == 0) {
    const Tensor all = co_await ids_of(parts_, local_, spec);
    std::ranges::copy(all.values<std::int64_t>(), std::back_inserter(differing));
  } else {
    const Digest ours = co_await digest_of(parts_, local_, spec);
    const auto compared =
        offload(parts_.loop, ours.ids.bytes(), [&] { differing = differences(ours, theirs); });
    co_await compared;
  }
  dirty_.insert(dirty_.end(), differing.begin(), differing.end());
  for (int round = 0; round < most_rounds; ++round) {
    co_await send_dirty_rows();
    if (dirty_.size() <= rows_per_chunk(spec)) break;
  }
  co_return Done{};
}

Later<Done> CatchUp::finish(Stamp stamp) {
  std::vector<Request> writes;
  std::size_t bytes = 0;
  if (piece_.entry->kind == ObjectKind::ring) {
    const auto read = parts_.keeper.run(Get{local_});
    Reply reply = co_await read;
    const auto rows = std::get<Tensor>(expect<Fetched>(std::move(reply)).value);
    writes.emplace_back(Delete{local_});
    writes.push_back(creation_of(*piece_.entry, 0));
    writes.emplace_back(Append{local_, rows});
    bytes = rows.bytes();
  } else {
    co_await send_dirty_rows();
  }
  co_return co_await send(std::move(writes), stamp, bytes);
}

Later<Done> CatchUp::send_dirty_rows() {
  Ids ids = std::exchange(dirty_, {});
  const auto sorted = offload(parts_.loop, ids.size() * sizeof(ids[0]), [&] {
    std::ranges::sort(ids);
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  });
  co_await sorted;
  // One chunk is read while the one before is on its way.
  Later<Done> sent = ready(Done{});
  for (std::span<const std::int64_t> rest = ids; !rest.empty();) {
    const auto chunk = rest.first(std::min(rest.size(), rows_per_chunk(piece_.entry->table)));
    rest = rest.subspan(chunk.size());
    Rows rows = co_await rows_with(parts_, local_, chunk);
    Ids gone;
    std::ranges::set_difference(chunk, rows.ids.values<std::int64_t>(), std::back_inserter(gone));
    std::vector<Request> writes;
    if (!gone.empty()) writes.emplace_back(DeleteRows{local_, {std::move(gone)}});
    if (rows.ids.size() > 0) {
      writes.emplace_back(Upsert{local_, rows.ids, rows.vectors, std::move(rows.columns)});
    }
    co_await sent;
    sent = send(std::move(writes), std::nullopt, rows.vectors.bytes());
  }
  co_return co_await sent;
}

Later<Done> CatchUp::send(std::vector<Request> writes, std::optional<Stamp> stamp,
                          std::size_t bytes) {
  return parts_.peers.call(node_, Patch{local_, attempt_, std::move(writes), stamp},
                           parts_.after(time_to_write(bytes)));
}

}  // namespace roost::cluster
