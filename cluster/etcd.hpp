// What a member needs of etcd. A simulation brings its own.
#pragma once

#include "cluster/loop.hpp"
#include "core/later.hpp"

namespace roost::cluster {

using Revision = std::int64_t;
using LeaseId = std::int64_t;

struct KeyValue {
  std::string key;
  /// Unset if the key has been deleted.
  std::optional<std::string> value;
  Revision created = 0;
  Revision modified = 0;
};

/// Holds if the key was last written at that revision; 0 stands for a key that is absent.
struct Guard {
  std::string key;
  Revision modified = 0;
};

struct Edit {
  std::string key;
  /// Unset to delete the key.
  std::optional<std::string> value;
  LeaseId lease = 0;
};

struct Snapshot {
  Revision revision = 0;
  std::vector<KeyValue> keys;
};

/// It is used, and calls back, only on its member's loop. Reads are linearizable. A call throws
/// `unavailable` if etcd has not answered by the deadline, and is never sent twice if it writes.
class Etcd {
 public:
  virtual ~Etcd() = default;

  /// All keys with that prefix, at one revision. The deadline applies to each page.
  virtual Later<Snapshot> load(const std::string& prefix, Duration patience) = 0;
  /// The revision at which the key was last written, or 0.
  virtual Later<Revision> modified(const std::string& key, Deadline deadline) = 0;
  /// The revision of the edits, or nothing if a guard does not hold. Throws `invalid`, and has
  /// changed nothing, if it is too large; `exhausted` likewise if etcd is full.
  virtual Later<std::optional<Revision>> commit(const std::vector<Guard>& guards,
                                                const std::vector<Edit>& edits,
                                                Deadline deadline) = 0;

  virtual Later<LeaseId> grant(std::chrono::seconds life, Deadline deadline) = 0;
  /// False if the lease has expired.
  virtual Later<bool> keep_alive(LeaseId lease, Deadline deadline) = 0;
  virtual Later<Done> revoke(LeaseId lease, Deadline deadline) = 0;

  /// Gives every change to the keys with that prefix after a revision, in order, and never part of
  /// a revision. If it cannot go on it calls `lost`, once, saying whether that is because the
  /// history has been compacted. It ends with the scope of the result.
  [[nodiscard]] virtual std::shared_ptr<void> watch(
      const std::string& prefix, Revision after, std::function<void(std::vector<KeyValue>)> changed,
      std::function<void(bool is_compacted)> lost) = 0;

  /// Fails all calls, present and future, and ends the watches.
  virtual void close() = 0;
};

}  // namespace roost::cluster
