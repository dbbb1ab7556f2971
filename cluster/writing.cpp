// Takes a write of rows to the primaries of a table's shards, or of a ring.
#include "cluster/writing.hpp"

#include "cluster/reach.hpp"
#include "cluster/reigns.hpp"
#include "cluster/requests.hpp"
#include "cluster/shard_requests.hpp"

namespace roost::cluster {
namespace {

WritePiece write_for(const Entry& entry, std::size_t shard, Request request) {
  const std::string local = entry.local_name(shard);
  return {{entry.name, local}, renamed(std::move(request), local)};
}

/// Nothing if every shard has left it undone.
Later<std::optional<Reply>> decide(Parts& parts, Claim& claim, const Entry& entry,
                                   const std::map<std::size_t, std::string>& holders,
                                   Deadline deadline) {
  std::vector<Later<Reply>> decided;
  for (const auto& [shard, node] : holders) {
    const Decide decision{{entry.name, entry.local_name(shard)}, claim.show_to(node)};
    decided.push_back(parts.peers.call(node, decision, deadline));
  }
  Count total;
  Failure failure;
  Failure refusal;
  bool may_have_changed = false;
  for (const Later<Reply>& step : decided) {
    try {
      const Reply reply = co_await step;
      total.count += expect<Count>(reply).count;
      may_have_changed = true;
    } catch (const Undone& undone) {
      failure = undone;
    } catch (const Error& error) {
      const bool is_unknown =
          error.kind() == ErrorKind::unavailable || error.kind() == ErrorKind::timeout;
      may_have_changed = may_have_changed || is_unknown;
      failure = refusal = error;
    }
  }
  if (!failure) co_return total;
  parts.check(deadline);
  if (!may_have_changed && !refusal) co_return std::nullopt;
  if (!may_have_changed) co_return *refusal;
  fail(ErrorKind::unavailable, "only some shards of {} may have been written: {}",
       quote(entry.name), failure->what());
}

Later<std::optional<Reply>> write_to_all(Parts& parts, const SharedEntry& entry,
                                         const ShardRequests& shards, Deadline deadline) {
  Claim claim(parts);
  std::map<std::size_t, std::string> holders;
  // In order of shard, so that no two writes each hold a shard that the other waits for.
  for (const auto& part : shards) {
    WritePiece write = write_for(*entry, part.first, part.second);
    const auto held =
        reach(parts, {entry, part.first}, true, deadline, [&](const std::string& node) {
          holders[part.first] = node;
          write.claim = claim.show_to(node);
          return parts.peers.call(node, write, deadline);
        });
    Reply reply = co_await held;
    if (std::holds_alternative<Error>(reply)) co_return reply;
  }
  co_return co_await decide(parts, claim, *entry, holders, deadline);
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Later<Reply> write_rows(Parts& parts, SharedEntry entry, const Request& request,
                        Deadline deadline) {
  ShardRequests shards = co_await split_by_shard(parts, *entry, request);
  if (shards.size() == 1) {
    const WritePiece write = write_for(*entry, shards[0].first, std::move(shards[0].second));
    const auto written =
        reach(parts, {entry, shards[0].first}, false, deadline,
              [&](const std::string& node) { return parts.peers.call(node, write, deadline); });
    co_return co_await written;
  }
  Retries retries(parts, deadline);
  while (true) {
    std::optional<Reply> reply = co_await write_to_all(parts, entry, shards, deadline);
    if (reply) co_return std::move(*reply);
    const auto paused =
        retries.pause(fmt::format("the primaries of {} keep changing", quote(entry->name)));
    co_await paused;
  }
}

}  // namespace roost::cluster
