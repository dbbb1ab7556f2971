// This member's part of a cluster's backup.
#include "cluster/exports.hpp"

#include "cluster/keeper.hpp"
#include "cluster/reigns.hpp"
#include "store/backup_file.hpp"

namespace roost::cluster {

struct Exports::Export {
  /// The engine's backup, of all that the node holds.
  std::uint64_t backup = 0;
  /// By the version that the engine has given each.
  std::map<std::uint64_t, BeginExport::Wanted> wanted;
  /// The pieces whose records have not come yet.
  std::set<std::string, std::less<>> missing;
  std::vector<std::shared_ptr<void>> pins;
  /// Of those that are read from memory when their turn comes, and so not from the snapshot.
  std::map<std::string, std::shared_ptr<Reign>> reigns;

  /// The wanted keys of a frame.
  Tensor sift(const Tensor& frame) {
    std::vector<std::uint8_t> kept;
    for_keys_in(body_of(frame), [&](std::string_view key, std::string_view value) {
      if (key.starts_with(record_prefix)) {
        if (missing.erase(std::string(key.substr(record_prefix.size()))) > 0)
          append_key(kept, key, value);
      } else if (const auto found =
                     key.starts_with(data_prefix) ? wanted.find(version_in(key)) : wanted.end();
                 found != wanted.end()) {
        const auto& [piece, version, shard] = found->second;
        const std::string prefix = shard ? part_key(version, *shard) : data_key(version);
        append_key(kept, prefix + std::string(key.substr(prefix.size())), value);
      }
    });
    return kept;
  }
};

Exports::Exports(Parts& parts) : parts_(parts) {
  parts.peers.serve<Stay>([this](const Stay& stay, const Caller& caller) {
    parts_.claims.keep(caller, stay.claim, parts_.keeper.pin_all());
    return ready(Done{});
  });
  parts.peers.serve<BeginExport>([this](BeginExport asked, Caller caller) {
    return begin(std::move(asked), std::move(caller));
  });
  parts.peers.serve<ReadExport>([this](const ReadExport& asked, const Caller& caller) {
    const auto found = exports_.find({caller.incarnation, asked.claim});
    if (found == exports_.end())
      throw Undone(fmt::format("node {} has lost its part of the backup", parts_.name()));
    return read(found->second, caller.deadline);
  });
}

// NOLINTBEGIN(performance-unnecessary-value-param): a coroutine must own them
Later<Done> Exports::begin(BeginExport asked, Caller caller) {
  const auto open = std::make_shared<Export>();
  std::map<std::string, std::shared_ptr<Reign>> reigns;
  for (const BeginExport::Wanted& wanted : asked.pieces) {
    const SharedRecord record = parts_.engine.find(wanted.piece);
    if (!record || !parts_.keeper.held().contains(wanted.piece)) {
      throw Undone(fmt::format("node {} has lost a copy", parts_.name()));
    }
    open->pins.push_back(parts_.keeper.pin(wanted.piece));
    open->wanted[record->version] = wanted;
    open->missing.insert(wanted.piece);
    const Located piece = parts_.view.locate(wanted.piece);
    if (!piece || !piece.entry->has_primary()) continue;
    const std::shared_ptr<Reign> reign =
        co_await parts_.reigns.await(wanted.piece, caller.deadline);
    (record->durable ? reigns : open->reigns)[wanted.piece] = reign;
  }
  // The first piece is only the format's line, and comes once the snapshot has been taken.
  co_await next_piece(*open, caller.deadline);
  const std::pair key(caller.incarnation, asked.claim);
  exports_[key] = open;
  const auto end = [this, key](void*) {
    (void)parts_.keeper.run(ReadBackup{exports_.extract(key).mapped()->backup, true});
  };
  parts_.claims.keep(caller, asked.claim, std::shared_ptr<void>(this, end));
  check_reigns(reigns);
  co_return Done{};
}

Later<Exported> Exports::read(std::shared_ptr<Export> open, Deadline deadline) {
  const BackupPiece piece = co_await next_piece(*open, deadline);
  Exported part{{}, piece.last};
  const auto sifted =
      offload(parts_.loop, piece.bytes.bytes(), [&] { part.keys = open->sift(piece.bytes); });
  co_await sifted;
  if (!piece.last) co_return part;
  check_reigns(open->reigns);
  if (!open->missing.empty())
    fail(ErrorKind::unavailable, "node {} has lost a copy", parts_.name());
  co_return part;
}
// NOLINTEND(performance-unnecessary-value-param)

Later<BackupPiece> Exports::next_piece(Export& open, Deadline deadline) {
  const auto asked =
      parts_.keeper.run(ReadBackup{open.backup}, Keeper::Source::reads, {}, deadline);
  Reply reply = co_await asked;
  auto piece = expect<BackupPiece>(std::move(reply));
  open.backup = piece.backup;
  co_return piece;
}

// A copy that has ceased to be the primary may be halfway through catching up.
void Exports::check_reigns(const std::map<std::string, std::shared_ptr<Reign>>& reigns) const {
  for (const auto& [local, reign] : reigns) {
    if (reign->lasts() || !parts_.view.locate(local)) continue;
    fail(ErrorKind::unavailable, "a primary moved from node {} during the backup", parts_.name());
  }
}

}  // namespace roost::cluster
