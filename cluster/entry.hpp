// What etcd keeps of each object and each node, as JSON. docs/cluster.md lists the keys.
#pragma once

#include <algorithm>
#include <chrono>

#include "cluster/etcd.hpp"
#include "roost/request.hpp"

namespace roost::cluster {

inline bool has(const Strings& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

/// One shard of an object, or all of it.
struct Piece {
  /// The nodes that hold every acknowledged write. Of a table or a ring, the first is the primary.
  Strings copies;
  /// Nodes whose copy is out of date, or on its way.
  Strings behind;
  /// Rises whenever a primary takes over.
  std::uint64_t epoch = 0;
  std::int64_t rows = 0;    ///< Of a shard of a tensor.
  std::uint64_t bytes = 0;  ///< Of what never changes.
};

struct Entry {
  std::string name;
  /// No other object has had it. It names the pieces on their nodes.
  std::string id;
  ObjectKind kind = ObjectKind::tensor;
  /// The revision at which it took its name.
  std::uint64_t version = 0;
  std::int64_t replicas = 1;
  bool durable = true;
  Place place = Place::cached;
  std::optional<std::chrono::system_clock::time_point> expires;
  /// The node that its writer chose for the first copy, and perhaps the device there.
  std::string node;
  std::string device;
  DType dtype = DType::float32;  ///< Of a tensor.
  Shape shape;                   ///< Likewise.
  TableSpec table;
  RingSpec ring;
  Strings uses;  ///< The names that a graph reads, searches or calls.
  std::vector<Piece> pieces;
  /// Somebody is about to replace it, and could not tell every member.
  bool is_changing = false;
  /// Of its key.
  Revision modified = 0;
  /// Of a draft: `node` is only where the old version was, and may be passed over if it is gone.
  bool may_leave_node = false;

  [[nodiscard]] bool has_primary() const {
    return kind == ObjectKind::table || kind == ObjectKind::ring;
  }
  /// What the engines call a piece.
  [[nodiscard]] std::string local_name(std::size_t shard) const;
};

using SharedEntry = std::shared_ptr<const Entry>;

struct PieceId {
  std::string id;
  std::size_t shard = 0;
};

/// Nothing, if no piece has such a name.
std::optional<PieceId> parse_local_name(const std::string& local);

/// A node that has joined and has not been forgotten, whether or not it runs.
struct KnownNode {
  /// Tells its data folder from any other.
  std::string folder;
  bool has_disk = false;
  bool is_draining = false;
  Revision modified = 0;
};

/// A node that holds its lease.
struct LiveNode {
  std::string peer_address;
  /// But for its name, state and counts.
  NodeInfo info;
  /// The revision at which it took that lease.
  Revision incarnation = 0;
  Revision modified = 0;
};

std::string encode(const Entry& entry);
std::string encode(const KnownNode& node);
std::string encode(const LiveNode& node);

// These throw `unsupported` for what they cannot read.
Entry decode_entry(std::string name, const KeyValue& key);
KnownNode decode_known_node(const KeyValue& key);
LiveNode decode_live_node(const KeyValue& key);

}  // namespace roost::cluster
