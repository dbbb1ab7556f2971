// The backups that callers are reading.
#pragma once

#include <map>
#include <set>

#include "actors/flow.hpp"
#include "store/backup_file.hpp"

namespace roost {

/// Durable objects come from one snapshot of the disk, taken when a backup begins. The others come
/// from memory afterwards, each whole, as it is when its turn comes.
class Backups {
 public:
  explicit Backups(Steps& steps) : steps_(steps) {}

  /// Answers a `ReadBackup`.
  Flow read(SharedTicket ticket);

 private:
  struct Backup {
    std::uint64_t id = 0;
    Disk::Snapshot snapshot;
    /// Names that existed when it began, and that it does not hold yet.
    std::set<std::string> missing;
    BackupWriter writer;
    bool is_finished = false;
    Timer::Alarm idle;
  };

  /// Backups between two reads. An abandoned one is dropped from the timer's thread.
  struct Shelf {
    std::mutex mutex;
    std::map<std::uint64_t, std::shared_ptr<Backup>> backups;

    std::shared_ptr<Backup> take(std::uint64_t id);
  };

  std::shared_ptr<Backup> begin();
  std::shared_ptr<Backup> resume(std::uint64_t id);
  void shelve(const std::shared_ptr<Backup>& backup);

  Steps& steps_;
  std::shared_ptr<Shelf> shelf_ = std::make_shared<Shelf>();
  std::size_t being_read_ = 0;
};

}  // namespace roost
