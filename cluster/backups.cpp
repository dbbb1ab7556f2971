// Backups of a whole cluster, in the format of a lone node's.
#include "cluster/backups.hpp"

#include "cluster/reach.hpp"
#include "cluster/session.hpp"
#include "store/row_shards.hpp"

namespace roost::cluster {
namespace {

/// The record of a whole object, from that of its first piece.
Record whole_record(const Entry& entry, std::uint64_t version, Record record) {
  record.name = entry.name;
  record.version = version;
  record.expires = entry.expires;
  record.device_was_named = false;
  record.devices.resize(entry.pieces.size(), record.devices[0]);
  if (entry.kind == ObjectKind::table) record.table.shards = entry.table.shards;
  if (entry.kind == ObjectKind::tensor && entry.pieces.size() > 1) {
    std::vector<std::int64_t> rows(entry.pieces.size());
    std::ranges::transform(entry.pieces, rows.begin(), &Piece::rows);
    record.fields = split_fields(record.fields[0], rows);
  }
  return record;
}

}  // namespace

Later<Reply> Backups::read(ReadBackup request, Deadline deadline) {
  std::uint64_t id = request.backup;
  if (request.abandon) {
    if (backups_.contains(id) && !backups_[id]->is_being_read) backups_.extract(id);
    const BackupPiece none{id, Tensor(DType::uint8, {0}), true};
    co_return none;
  }
  if (id == 0) {
    co_await parts_.session.await_service(deadline);
    if (backups_.size() >= Limits::open_backups) {
      fail(ErrorKind::overloaded, "{} backups are open; one that is not read for {} s is dropped",
           Limits::open_backups, Limits::backup_idle.count());
    }
    id = parts_.loop.random() >> 1U | 1U;
    co_await open(id, deadline);
  } else if (!backups_.contains(id) || backups_[id]->is_being_read) {
    fail(ErrorKind::not_found, "backup {} has ended, or is being read", id);
  }
  const std::shared_ptr<Backup> backup = backups_[id];
  backup->is_being_read = true;
  backup->idle = nullptr;
  try {
    co_await fill(*backup, deadline);
    parts_.check(deadline);
  } catch (...) {
    backups_.erase(id);
    throw;
  }
  BackupPiece piece{id, backup->writer.take_piece()};
  piece.last = backup->nodes.empty() && !backup->writer.has_piece();
  backup->is_being_read = false;
  if (piece.last) backups_.erase(id);
  backup->idle =
      parts_.loop.at(parts_.after(Limits::backup_idle), [this, id] { backups_.extract(id); });
  co_return piece;
}

Later<Done> Backups::open(std::uint64_t id, Deadline deadline) {
  Retries retries(parts_, deadline);
  while (true) {
    const auto backup = backups_[id] = std::make_shared<Backup>(parts_);
    const Failure failure = co_await failure_of(begin(*backup, deadline));
    if (!failure) co_return Done{};
    backups_.erase(id);
    // A node may have died that still counts as a member.
    if (failure->kind() != ErrorKind::unavailable) throw Error(*failure);
    const auto paused = retries.pause(failure->what());
    co_await paused;
  }
}

Later<Done> Backups::begin(Backup& backup, Deadline deadline) {
  // No node may drop a piece between the moment of the names and its being told to keep it.
  Claim staying(parts_);
  std::vector<Later<Done>> told;
  for (const auto& [name, node] : parts_.view.live_nodes()) {
    told.push_back(parts_.peers.call(name, Stay{staying.show_to(name)}, deadline));
  }
  co_await gather_all(std::move(told));
  co_await parts_.session.sync(deadline);

  std::vector<Later<Done>> begun;
  for (auto& [node, pieces] : divide(backup)) {
    backup.nodes.push_back(node);
    pieces.claim = backup.claim.show_to(node);
    begun.push_back(parts_.peers.call(node, std::move(pieces), deadline));
  }
  co_await gather_all(std::move(begun));
  if (backup.nodes.empty()) backup.writer.finish();
  co_return Done{};
}

std::map<std::string, BeginExport> Backups::divide(Backup& backup) const {
  std::map<std::string, BeginExport> exports;
  // The outputs of one run share a version, which on a lone node also names their data.
  std::set<std::uint64_t> taken;
  auto last_version = static_cast<std::uint64_t>(parts_.view.head());
  for (const auto& [name, entry] : parts_.view.entries()) {
    if (entry->expires && *entry->expires <= parts_.loop.wall_time()) continue;
    const std::uint64_t version =
        taken.insert(entry->version).second ? entry->version : ++last_version;
    backup.objects[entry->id] = {entry, version};
    for (std::size_t shard = 0; shard < entry->pieces.size(); ++shard) {
      const auto part =
          entry->pieces.size() > 1 ? std::optional<std::uint32_t>(shard) : std::nullopt;
      exports[nodes_for(parts_, {entry, shard})[0]].pieces.push_back(
          {entry->local_name(shard), version, part});
    }
  }
  return exports;
}

Later<Done> Backups::fill(Backup& backup, Deadline deadline) {
  while (!backup.writer.has_piece()) {
    const std::string node = backup.nodes.front();
    backup.nodes.pop_front();
    const ReadExport asked{backup.claim.show_to(node)};
    const Exported part = co_await parts_.peers.call(node, asked, deadline);
    if (!part.is_last) backup.nodes.push_back(node);
    const auto written = offload(parts_.loop, SIZE_MAX, [&] {
      for_keys_in(text_of(part.keys), [&](std::string_view key, std::string_view value) {
        if (!key.starts_with(record_prefix)) return backup.writer.put(key, value);
        const Record record = decode_record(key, value);
        const PieceId piece = parse_local_name(record.name).value();
        if (piece.shard != 0) return;
        const auto& [entry, version] = backup.objects.at(piece.id);
        backup.writer.put(replicas_key(version),
                          std::string(1, static_cast<char>(entry->replicas)));
        backup.writer.put(std::string(record_prefix) + entry->name,
                          encode(whole_record(*entry, version, record)));
      });
      if (backup.nodes.empty()) backup.writer.finish();
    });
    co_await written;
  }
  co_return Done{};
}

}  // namespace roost::cluster
