// What each name stands for, and on which devices it lies.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "roost/request.hpp"

namespace roost {

struct Entry {
  /// A table's rows and bytes are known only to its shards.
  ObjectInfo info;
  /// The node's number for the device of each shard.
  std::vector<std::uint32_t> devices;
};

/// The reply to a request that needs no device: an error if the name is free or holds the wrong
/// kind of object, or a tensor's info.
std::optional<Reply> reply_from(const Entry* entry, const Request& request);

/// Only the coordinator changes it; any thread may read it.
class Directory {
 public:
  [[nodiscard]] std::shared_ptr<const Entry> find(const std::string& name) const;
  [[nodiscard]] Strings list(const std::string& prefix) const;
  void bind(Entry entry);
  void unbind(const std::string& name);

  /// Calls `direct` with the entry, or null, unless the coordinator holds the name. If `direct`
  /// declines or is not called, the name is held once more and `coordinate` is called. Both run
  /// under the lock, so that requests reach their actors in the order in which they were routed.
  template <class Direct, class Coordinate>
  void route(const std::string& name, Direct direct, Coordinate coordinate) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(name);
    if (!holds_.contains(name) && direct(found == entries_.end() ? nullptr : found->second.get())) {
      return;
    }
    ++holds_[name];
    coordinate();
  }

  /// Ends one hold, when its request can no longer be overtaken.
  void release(const std::string& name);

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Entry>> entries_;
  std::map<std::string, std::size_t> holds_;
};

}  // namespace roost
