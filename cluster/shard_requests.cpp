// Divides a request for a table among its shards.
#include "cluster/shard_requests.hpp"

#include "cluster/requests.hpp"
#include "cluster/waiting.hpp"
#include "core/overloaded.hpp"
#include "store/inputs.hpp"

namespace roost::cluster {
namespace {

/// `make` is given the ids of each shard that has any.
template <class Make>
ShardRequests split_ids(const TableSpec& spec, const Tensor& given, const Make& make) {
  std::vector<std::vector<std::int64_t>> ids(spec.shards);
  const Tensor checked = checked_ids(given);
  for (const std::int64_t id : checked.values<std::int64_t>())
    ids[shard_of(id, spec.shards)].push_back(id);
  ShardRequests shards;
  for (std::size_t shard = 0; shard < ids.size(); ++shard) {
    if (!ids[shard].empty()) shards.emplace_back(shard, make(Tensor(std::move(ids[shard]))));
  }
  return shards;
}

ShardRequests split_written(const TableSpec& spec, const Tensor& ids, const Tensor* vectors,
                            const std::vector<Column>& columns) {
  ShardRequests shards;
  for (std::uint32_t shard = 0; shard < spec.shards; ++shard) {
    WriteRows rows = checked_rows(spec, shard, ids, vectors, columns);
    if (rows.ids.size() == 0) continue;
    if (vectors != nullptr) {
      shards.emplace_back(shard, Upsert{"", rows.ids, *rows.vectors, std::move(rows.columns)});
    } else {
      shards.emplace_back(shard, Update{"", rows.ids, std::move(rows.columns)});
    }
  }
  return shards;
}

ShardRequests split(const TableSpec& spec, const Request& request) {
  const auto to_all = [&] {
    ShardRequests shards;
    for (std::int64_t shard = 0; shard < spec.shards; ++shard) shards.emplace_back(shard, request);
    return shards;
  };
  if (spec.shards == 1) return to_all();
  ShardRequests shards = std::visit(
      Overloaded{[&](const Upsert& upsert) {
                   return split_written(spec, upsert.ids, &upsert.vectors, upsert.columns);
                 },
                 [&](const Update& update) {
                   return split_written(spec, update.ids, nullptr, update.columns);
                 },
                 [&](const GetRows& get) {
                   return split_ids(spec, get.ids, [&](Tensor ids) {
                     return GetRows{"", std::move(ids), get.skip_missing};
                   });
                 },
                 [&](const DeleteRows& remove) {
                   if (!remove.rows.ids) return to_all();
                   return split_ids(spec, *remove.rows.ids, [&](Tensor ids) {
                     return DeleteRows{"", {std::move(ids), remove.rows.where}};
                   });
                 },
                 [&](const auto&) { return to_all(); }},
      request);
  // A request for no rows may still be wrong, which any shard can tell.
  if (shards.empty()) shards.emplace_back(0, request);
  return shards;
}

}  // namespace

Later<ShardRequests> split_by_shard(Parts& parts, const Entry& table, const Request& request) {
  ShardRequests shards;
  const bool is_copied = table.pieces.size() > 1 && !std::holds_alternative<Search>(request);
  const auto splitting = offload(parts.loop, is_copied ? tensor_bytes(request) : 0, [&] {
    shards = about_entry(table, [&] { return split(table.table, request); });
  });
  co_await splitting;
  co_return shards;
}

}  // namespace roost::cluster
