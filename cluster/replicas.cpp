// This member's copies of tables and rings, as their primaries write to them.
#include "cluster/replicas.hpp"

#include "cluster/keeper.hpp"
#include "cluster/session.hpp"

namespace roost::cluster {

using Source = Keeper::Source;

Request creation_of(const Entry& entry, std::size_t shard) {
  if (entry.kind == ObjectKind::ring) {
    RingSpec spec = entry.ring;
    spec.durable = entry.durable;
    return CreateRing{entry.local_name(shard), spec, {.exist_ok = true}};
  }
  TableSpec spec = entry.table;
  spec.shards = 1;
  spec.durable = entry.durable;
  return CreateTable{entry.local_name(shard), spec, true};
}

Replicas::Replicas(Parts& parts) : parts_(parts) {
  Peers& peers = parts.peers;
  peers.serve<Forward>(
      [this](Forward forward, const Caller&) { return apply(std::move(forward)); });
  peers.serve<AskStamp>(
      [this](AskStamp asked, const Caller&) { return settled_stamp(std::move(asked.piece)); });
  peers.serve<BeginCatchUp>(
      [this](BeginCatchUp asked, const Caller&) { return begin(std::move(asked)); });
  peers.serve<Patch>([this](Patch asked, const Caller&) { return patch(std::move(asked)); });
}

Later<Reply> Replicas::apply(Forward forward) {
  const Located piece = parts_.view.locate(forward.piece);
  if (!piece || piece->epoch != forward.stamp.epoch || !has(piece->copies, parts_.name())) {
    throw Undone("the primary's epoch is over");
  }
  const auto copy = copies_.find(forward.piece);
  if (copy == copies_.end() || copy->second.stamp != forward.after) {
    throw Undone(fmt::format("node {} has missed a write", parts_.name()));
  }
  copy->second.stamp = forward.stamp;
  const auto applied = parts_.keeper.run(std::move(forward.request), Source::writes);
  Reply reply = co_await applied;
  if (std::holds_alternative<Error>(reply) && copies_.contains(forward.piece)) {
    of(forward.piece).is_exact = false;
  }
  translate(reply, std::vector<Alias>(1, {piece.entry->name, forward.piece}));
  co_return reply;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Later<std::optional<Stamp>> Replicas::settled_stamp(std::string local) {
  const auto settled = parts_.keeper.run(Info{local}, Source::writes);
  const Reply reply = co_await settled;
  const auto copy = copies_.find(local);
  if (std::holds_alternative<Error>(reply) || copy == copies_.end() || !copy->second.is_exact) {
    co_return std::nullopt;
  }
  co_return copy->second.stamp;
}

void Replicas::check_attempt(const std::string& local, Stamp attempt) {
  const Located piece = parts_.view.locate(local);
  if (!piece || piece->epoch != attempt.epoch || !has(piece->behind, parts_.name()) ||
      attempt < of(local).attempt) {
    throw Undone("that attempt to catch up is over");
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Later<Digest> Replicas::begin(BeginCatchUp begin) {
  check_attempt(begin.piece, begin.attempt);
  of(begin.piece) = {.attempt = begin.attempt};
  const Located piece = parts_.view.locate(begin.piece);
  const auto created = parts_.keeper.run(creation_of(*piece.entry, piece.shard), Source::writes,
                                         {.device = begin.device});
  const Reply reply = co_await created;
  expect<Done>(reply);
  parts_.keeper.adopt(begin.piece);
  if (piece.entry->kind == ObjectKind::ring) co_return Digest{};
  // A disk that has failed may have kept a write which memory lacks, and so the digest too.
  if (piece.entry->durable) co_await parts_.session.try_disk();
  co_return co_await digest_of(parts_, begin.piece, piece.entry->table);
}

Later<Done> Replicas::patch(Patch patch) {
  check_attempt(patch.piece, patch.attempt);
  const std::shared_ptr<void> pinned = parts_.keeper.pin(patch.piece);
  std::vector<Later<Reply>> writes;
  writes.reserve(patch.writes.size());
  for (Request& write : patch.writes) {
    writes.push_back(parts_.keeper.run(std::move(write), Source::writes));
  }
  const std::vector<Reply> replies = co_await gather_all(std::move(writes));
  for (const Reply& reply : replies) {
    if (const auto* error = std::get_if<Error>(&reply)) throw Error(*error);
  }
  check_attempt(patch.piece, patch.attempt);
  if (patch.stamp) of(patch.piece) = {patch.stamp, true, false, patch.attempt};
  co_return Done{};
}

}  // namespace roost::cluster
