// What a device has computed from stored data alone, and can compute again.
#pragma once

#include <array>
#include <mutex>
#include <set>
#include <unordered_map>

#include "store/residency.hpp"

namespace roost {

/// Names what is computed from stored data alone, such as a packed matrix.
struct DerivedKey {
  std::array<std::uint64_t, 2> hash;
  /// Of the objects that it is computed from. It is dropped when any of them goes, on any device.
  std::vector<std::uint64_t> versions;
};

/// What is dropped while it is held can no longer be found, and goes with its last `Held`.
class DerivedStore {
 public:
  explicit DerivedStore(Residency& residency) : residency_(residency) {}

  Held find(const DerivedKey& key);
  Held keep(const DerivedKey& key, Buffer buffer);
  /// What has just been kept under `key`.
  [[nodiscard]] Resident& at(const DerivedKey& key);
  /// `rescue` runs before that is dropped. If it throws, nothing is.
  void before_dropping(const DerivedKey& key, std::function<void()> rescue);
  /// Drops all that comes from an object.
  void drop_all(std::uint64_t version);

  // Safe on any thread.
  [[nodiscard]] bool has_any(std::uint64_t version) const;
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  /// Of those that need no rescue.
  [[nodiscard]] std::uint64_t spare_bytes() const { return spare_bytes_; }
  [[nodiscard]] std::uint64_t made() const { return made_; }

 private:
  using Hash = std::array<std::uint64_t, 2>;

  struct Entry {
    Resident resident;
    std::vector<std::uint64_t> versions;
    std::function<void()> rescue;
  };

  struct Fold {
    std::size_t operator()(const Hash& hash) const noexcept { return hash[0] ^ hash[1]; }
  };

  Held hold(const std::shared_ptr<Entry>& entry);
  void drop(Hash hash);

  Residency& residency_;
  std::unordered_map<Hash, std::shared_ptr<Entry>, Fold> entries_;
  /// Changed only under the mutex.
  std::set<std::pair<std::uint64_t, Hash>> by_version_;
  mutable std::mutex mutex_;
  std::atomic<std::uint64_t> bytes_ = 0;
  std::atomic<std::uint64_t> spare_bytes_ = 0;
  std::atomic<std::uint64_t> made_ = 0;
};

}  // namespace roost
