// Backups of a whole cluster, in the format of a lone node's.
//
// The names are those of one moment. Each piece comes from one of its nodes, out of the snapshot
// that the node's engine takes of its disk, and gets the keys that a lone node would have given it.
#pragma once

#include "cluster/entry.hpp"
#include "cluster/exports.hpp"
#include "store/backup_file.hpp"

namespace roost::cluster {

class Backups {
 public:
  explicit Backups(Parts& parts) : parts_(parts), exports_(parts) {}

  Later<Reply> read(ReadBackup request, Deadline deadline);

 private:
  struct Backup {
    explicit Backup(Parts& parts) : claim(parts) {}

    Claim claim;
    /// By id, each object and its version in the backup.
    std::map<std::string, std::pair<SharedEntry, std::uint64_t>> objects;
    /// Those that have more to give, in turn, so that no node's snapshot lies idle.
    std::deque<std::string> nodes;
    BackupWriter writer;
    bool is_being_read = false;
    Loop::Alarm idle;
  };

  Later<Done> open(std::uint64_t id, Deadline deadline);
  Later<Done> begin(Backup& backup, Deadline deadline);
  std::map<std::string, BeginExport> divide(Backup& backup) const;
  Later<Done> fill(Backup& backup, Deadline deadline);

  Parts& parts_;
  Exports exports_;
  std::map<std::uint64_t, std::shared_ptr<Backup>> backups_;
};

}  // namespace roost::cluster
