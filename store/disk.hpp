// A node's data folder, on RocksDB.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <shared_mutex>

#include "store/encoding.hpp"

namespace rocksdb {
class Env;
}  // namespace rocksdb

namespace roost {

class Database;

/// Changes that reach the disk together or not at all.
using Transaction = std::vector<Change>;

/// Threads may share it, but only one commits at a time.
class Disk {
 public:
  using KeyUser = std::function<void(std::string_view key, std::string_view value)>;
  /// Gives the next key and value of a snapshot to the user, or says that there are no more.
  using Snapshot = std::function<bool(const KeyUser&)>;

  /// Makes, opens or restores the folder. Tests put faults into `env`.
  explicit Disk(const std::filesystem::path& folder, rocksdb::Env* env = nullptr);
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  ~Disk();

  /// With one sync for all. A transaction that fails has an error: `exhausted` if nothing of it was
  /// written, else `unavailable`.
  std::vector<std::optional<Error>> commit(std::span<const Transaction> transactions);
  [[nodiscard]] std::uint64_t commits() const { return commits_; }

  /// Writes large data, unsynced and in pieces, so that the commit of its record holds up no other.
  void write_ahead(const Binding& binding);
  /// Drops the data of a version that no record names.
  void discard(std::uint64_t version);

  /// The snapshot must go before the disk does.
  Snapshot snapshot();

  // For a starting node.
  std::optional<FolderState> folder_state();
  void set_folder_state(const FolderState& state);
  /// Drops any data that a crash left without a record.
  std::vector<Record> records();
  /// What a cluster's backup says of an object.
  std::optional<std::int64_t> replicas(const Record& record);
  Tensor read_field(const Record& record, std::uint32_t field);
  void read_rows(const Record& table, std::uint32_t shard, const std::function<void(Upsert)>& use);
  void read_pages(const Record& ring,
                  const std::function<void(std::uint64_t page, std::string_view bytes)>& use);

 private:
  class Writer;

  void open_database();
  [[nodiscard]] Database& database() const;
  /// If the disk was full and has room again, it opens the database anew.
  std::shared_lock<std::shared_mutex> begin_writing();
  void reopen();
  void note_deletions(const Transaction& transaction);
  void for_each(std::string_view prefix, const KeyUser& use);

  std::filesystem::path folder_;
  rocksdb::Env* env_;
  std::shared_ptr<void> lock_;
  /// Held alone while the database is replaced, and shared by whoever uses it.
  std::shared_mutex opening_;
  std::unique_ptr<Database> database_;
  /// While there is no database: why, and where the next must begin if another try may succeed.
  std::string closed_because_;
  std::optional<std::uint64_t> last_sequence_;
  std::atomic<std::uint64_t> commits_ = 0;
};

}  // namespace roost
