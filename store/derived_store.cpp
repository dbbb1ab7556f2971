// What a device has computed from stored data alone, and can compute again.
#include "store/derived_store.hpp"

namespace roost {

Held DerivedStore::find(const DerivedKey& key) {
  const auto found = entries_.find(key.hash);
  return found == entries_.end() ? nullptr : hold(found->second);
}

Held DerivedStore::keep(const DerivedKey& key, Buffer buffer) {
  drop(key.hash);
  const auto entry = std::make_shared<Entry>();
  entry->versions = key.versions;
  entry->resident.bytes = buffer.bytes();
  entry->resident.buffer = std::move(buffer);
  entry->resident.drop = [this, hash = key.hash] { drop(hash); };
  residency_.list(entry->resident);
  entries_.emplace(key.hash, entry);
  bytes_ += entry->resident.bytes;
  spare_bytes_ += entry->resident.bytes;
  ++made_;
  const std::lock_guard lock(mutex_);
  for (const std::uint64_t version : key.versions) by_version_.emplace(version, key.hash);
  return hold(entry);
}

Resident& DerivedStore::at(const DerivedKey& key) {
  return entries_.at(key.hash)->resident;
}

void DerivedStore::before_dropping(const DerivedKey& key, std::function<void()> rescue) {
  Entry& entry = *entries_.at(key.hash);
  entry.rescue = std::move(rescue);
  spare_bytes_ -= entry.resident.bytes;
}

void DerivedStore::drop_all(std::uint64_t version) {
  while (true) {
    const auto first = by_version_.lower_bound({version, {}});
    if (first == by_version_.end() || first->first != version) return;
    drop(first->second);
  }
}

bool DerivedStore::has_any(std::uint64_t version) const {
  const std::lock_guard lock(mutex_);
  const auto first = by_version_.lower_bound({version, {}});
  return first != by_version_.end() && first->first == version;
}

Held DerivedStore::hold(const std::shared_ptr<Entry>& entry) {
  return residency_.hold(entry->resident, [entry](bool) {});
}

void DerivedStore::drop(Hash hash) {
  const auto found = entries_.find(hash);
  if (found == entries_.end()) return;
  if (found->second->rescue) found->second->rescue();
  const auto gone = entries_.extract(found);
  bytes_ -= gone.mapped()->resident.bytes;
  if (!gone.mapped()->rescue) spare_bytes_ -= gone.mapped()->resident.bytes;
  const std::lock_guard lock(mutex_);
  for (const std::uint64_t version : gone.mapped()->versions) by_version_.erase({version, hash});
}

}  // namespace roost
