// Keeps a data folder from filling its disk, and gives back the space of what was deleted.
#pragma once

#include <condition_variable>
#include <filesystem>
#include <memory>
#include <mutex>
#include <thread>

namespace rocksdb {
class DB;
}

namespace roost {

inline constexpr std::size_t memtable_bytes = std::size_t{64} << 20;

/// Threads may share it. It must go before the database does.
class DiskSpace {
 public:
  DiskSpace(rocksdb::DB& db, std::filesystem::path folder);
  DiskSpace(const DiskSpace&) = delete;
  DiskSpace& operator=(const DiskSpace&) = delete;
  ~DiskSpace();

  /// Whether RocksDB would have room to turn its log into table files.
  static bool has_room_to_open(const std::filesystem::path& folder);

  /// Holds room for a write while the result lives, or throws `exhausted` with the figures.
  [[nodiscard]] std::shared_ptr<void> reserve(std::size_t bytes);

  void note_deleted(std::size_t bytes);
  /// All data of that version has been deleted.
  void note_dropped(std::uint64_t version);

 private:
  void compact_when_due();

  rocksdb::DB& db_;
  std::filesystem::path folder_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t reserved_bytes_ = 0;
  /// What earlier runs left is unknown, but worth one compaction if the disk is full.
  std::size_t deleted_bytes_ = 1;
  bool is_due_ = false;
  bool is_stopping_ = false;
  std::thread compactor_;
};

}  // namespace roost
