// Keeps a data folder from filling its disk, and gives back the space of what was deleted.
#include "store/disk_space.hpp"

#include <rocksdb/convenience.h>
#include <rocksdb/db.h>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "store/encoding.hpp"

namespace roost {
namespace {

/// RocksDB needs this to flush and to compact, and deletes need it to free any space.
std::size_t margin_bytes(const std::filesystem::space_info& space) {
  return std::min<std::size_t>(8 * memtable_bytes, space.capacity / 4);
}

}  // namespace

DiskSpace::DiskSpace(rocksdb::DB& db, std::filesystem::path folder)
    : db_(db), folder_(std::move(folder)), compactor_([this] { compact_when_due(); }) {}

DiskSpace::~DiskSpace() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_one();
  db_.DisableManualCompaction();
  compactor_.join();
}

bool DiskSpace::has_room_to_open(const std::filesystem::path& folder) {
  const std::filesystem::space_info space = std::filesystem::space(folder);
  return space.available >= margin_bytes(space) / 2;
}

std::shared_ptr<void> DiskSpace::reserve(std::size_t bytes) {
  const std::filesystem::space_info space = std::filesystem::space(folder_);
  const std::lock_guard lock(mutex_);
  // The log and a table file hold the bytes at once.
  const std::size_t writing = reserved_bytes_ + bytes;
  const std::size_t needed = writing + std::min(writing, 4 * memtable_bytes) + margin_bytes(space);
  if (space.available < needed) {
    is_due_ = deleted_bytes_ > 0;
    changed_.notify_one();
    fail(ErrorKind::exhausted, "the disk of {} has {} bytes free, and this write needs {}",
         quote(folder_.string()), space.available, needed);
  }
  reserved_bytes_ += bytes;
  return {this, [bytes](DiskSpace* self) {
            const std::lock_guard returning(self->mutex_);
            self->reserved_bytes_ -= bytes;
          }};
}

// Left alone, RocksDB would keep deleted data until later writes happened to reach it.
void DiskSpace::note_deleted(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  deleted_bytes_ += bytes;
  if (bytes == 0 || deleted_bytes_ < memtable_bytes) return;
  // Each compaction is paid for by a third of the data having gone.
  std::uint64_t stored_bytes = 0;
  db_.GetIntProperty(rocksdb::DB::Properties::kLiveSstFilesSize, &stored_bytes);
  is_due_ = is_due_ || deleted_bytes_ >= stored_bytes / 3;
  if (is_due_) changed_.notify_one();
}

void DiskSpace::note_dropped(std::uint64_t version) {
  const std::string first = data_key(version);
  const std::string after = data_key(version + 1);
  const rocksdb::Range range(first, after);
  rocksdb::ColumnFamilyHandle* family = db_.DefaultColumnFamily();
  rocksdb::DeleteFilesInRange(&db_, family, &range.start, &range.limit, false)
      .PermitUncheckedError();
  rocksdb::SizeApproximationOptions everywhere;
  everywhere.include_memtables = true;
  std::uint64_t left_bytes = 0;
  db_.GetApproximateSizes(everywhere, family, &range, 1, &left_bytes).PermitUncheckedError();
  note_deleted(left_bytes);
}

void DiskSpace::compact_when_due() {
  rocksdb::CompactRangeOptions options;
  options.exclusive_manual_compaction = false;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return is_due_ || is_stopping_; });
    if (is_stopping_) return;
    is_due_ = false;
    deleted_bytes_ = 0;
    lock.unlock();
    db_.CompactRange(options, nullptr, nullptr).PermitUncheckedError();
    lock.lock();
  }
}

}  // namespace roost
