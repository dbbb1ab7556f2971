// A member's copy of what etcd holds. It may lag, but is always as etcd once was.
#pragma once

#include <map>
#include <unordered_map>

#include "cluster/entry.hpp"
#include "cluster/waiting.hpp"

namespace roost::cluster {

struct Keys {
  std::string prefix;

  /// Every transaction writes it, with a token of its own.
  [[nodiscard]] std::string head() const { return prefix + "head"; }
  /// Written once, so that nodes notice an etcd that has lost its data.
  [[nodiscard]] std::string birth() const { return prefix + "birth"; }
  /// Written by each node that takes a lease.
  [[nodiscard]] std::string joined() const { return prefix + "joined"; }
  [[nodiscard]] std::string known(const std::string& node) const {
    return prefix + "nodes/" + node;
  }
  [[nodiscard]] std::string live(const std::string& node) const { return prefix + "live/" + node; }
  [[nodiscard]] std::string object(const std::string& name) const {
    return prefix + "objects/" + name;
  }
};

/// A piece, as the view has it.
struct Located {
  SharedEntry entry;
  std::size_t shard = 0;

  explicit operator bool() const { return entry != nullptr; }
  const Piece* operator->() const { return &entry->pieces[shard]; }
};

struct Tally {
  struct OfNode {
    std::int64_t copies = 0;
    std::int64_t behind = 0;
    std::int64_t primaries = 0;
    std::int64_t firsts = 0;  ///< Pieces of any kind whose first copy it has.
  };
  std::map<std::string, OfNode> nodes;
  std::int64_t degraded = 0;
  std::int64_t unavailable = 0;
};

class View {
 public:
  /// Either may be null.
  using EntryListener = std::function<void(const SharedEntry& before, const SharedEntry& after)>;

  View(Loop& loop, const std::string& cluster)
      : loop_(loop), keys_{"/roost/" + cluster + "/"}, changed_(loop) {}

  // Both throw `unsupported`, and have then changed nothing.
  void load(const Snapshot& snapshot);
  void apply(const std::vector<KeyValue>& changes);

  // Listeners are called once the view is whole again.
  void on_entry(EntryListener listener) { entry_listeners_.push_back(std::move(listener)); }
  void on_nodes(std::function<void()> listener) { node_listeners_.push_back(std::move(listener)); }
  Signal& changed() { return changed_; }
  /// Whether the view has come to that revision by the deadline.
  Later<bool> reach(Revision revision, Deadline deadline);
  /// The result is set to the revision of the transaction with that token, if one is seen.
  std::shared_ptr<Revision> witness(const std::string& token);

  [[nodiscard]] const Keys& keys() const { return keys_; }
  [[nodiscard]] Revision reached() const { return reached_; }
  /// That of the latest transaction, which every member's view will reach.
  [[nodiscard]] Revision head() const { return head_; }
  [[nodiscard]] Revision joined() const { return joined_; }
  [[nodiscard]] const std::string& birth() const { return birth_; }
  /// Times that it has skipped some history.
  [[nodiscard]] std::uint64_t loads() const { return loads_; }

  [[nodiscard]] const std::map<std::string, SharedEntry>& entries() const { return entries_; }
  /// Even if it has expired.
  [[nodiscard]] SharedEntry find_any(const std::string& name) const;
  [[nodiscard]] SharedEntry find(const std::string& name) const;
  [[nodiscard]] SharedEntry find_id(const std::string& id) const;
  [[nodiscard]] Located locate(const std::string& local) const;

  [[nodiscard]] const std::map<std::string, KnownNode>& known_nodes() const { return known_; }
  [[nodiscard]] const std::map<std::string, LiveNode>& live_nodes() const { return live_; }
  [[nodiscard]] const KnownNode* known(const std::string& node) const;
  [[nodiscard]] const LiveNode* live(const std::string& node) const;
  /// 0 for a node that is down.
  [[nodiscard]] Revision incarnation(const std::string& node) const;
  /// The primary, or the node that is about to be it; empty if no copy is on a live node.
  [[nodiscard]] std::string first_live(const Piece& piece) const;
  /// Nodes that may be given copies of such an object, those that are down included.
  [[nodiscard]] std::int64_t count_eligible(bool durable) const {
    return eligible_[durable ? 1 : 0];
  }
  [[nodiscard]] const Tally& tally() const { return tally_; }

 private:
  struct Decoded;

  [[nodiscard]] Decoded decode(const KeyValue& key) const;
  void take(const std::vector<KeyValue>& changes, Revision revision);
  SharedEntry rebind(const std::string& name, const SharedEntry& after);
  void count(const Entry& entry, std::int64_t sign);
  void recount();

  Loop& loop_;
  Keys keys_;
  Revision reached_ = 0;
  Revision head_ = 0;
  Revision joined_ = 0;
  std::string birth_;
  std::uint64_t loads_ = 0;
  std::map<std::string, SharedEntry> entries_;
  std::unordered_map<std::string, SharedEntry> by_id_;
  std::map<std::string, KnownNode> known_;
  std::map<std::string, LiveNode> live_;
  std::array<std::int64_t, 2> eligible_{};
  Tally tally_;
  std::map<std::string, Revision> witnesses_;
  std::vector<EntryListener> entry_listeners_;
  std::vector<std::function<void()>> node_listeners_;
  Signal changed_;
};

}  // namespace roost::cluster
