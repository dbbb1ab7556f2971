// A member's copy of what etcd holds.
#include "cluster/view.hpp"

#include <unordered_set>

namespace roost::cluster {
namespace {

template <class Map>
const typename Map::mapped_type* find_in(const Map& map, const std::string& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

template <class T>
void set_or_erase(std::map<std::string, T>& map, const std::string& key, std::optional<T>& value) {
  value ? void(map[key] = std::move(*value)) : void(map.erase(key));
}

}  // namespace

struct View::Decoded {
  enum class Kind : std::uint8_t { other, object, known, live };
  Kind kind = Kind::other;
  std::string name;
  SharedEntry entry;
  std::optional<KnownNode> known;
  std::optional<LiveNode> live;
};

View::Decoded View::decode(const KeyValue& key) const {
  Decoded decoded;
  const auto is_under = [&](const std::string& folder, Decoded::Kind kind) {
    if (!key.key.starts_with(folder)) return false;
    decoded = {kind, key.key.substr(folder.size())};
    return key.value.has_value();
  };
  if (is_under(keys_.object(""), Decoded::Kind::object)) {
    decoded.entry = std::make_shared<const Entry>(decode_entry(decoded.name, key));
  }
  if (is_under(keys_.known(""), Decoded::Kind::known)) decoded.known = decode_known_node(key);
  if (is_under(keys_.live(""), Decoded::Kind::live)) decoded.live = decode_live_node(key);
  return decoded;
}

void View::load(const Snapshot& snapshot) {
  std::unordered_set<std::string_view> present;
  for (const KeyValue& key : snapshot.keys) present.insert(key.key);
  std::vector<KeyValue> changes;
  const auto drop_absent = [&](const auto& map, auto key_of) {
    for (const auto& [name, value] : map) {
      std::string key = (keys_.*key_of)(name);
      if (!present.contains(key)) changes.push_back({std::move(key)});
    }
  };
  drop_absent(entries_, &Keys::object);
  drop_absent(known_, &Keys::known);
  drop_absent(live_, &Keys::live);
  std::ranges::copy_if(snapshot.keys, std::back_inserter(changes),
                       [&](const KeyValue& key) { return key.modified > reached_; });
  ++loads_;
  take(changes, snapshot.revision);
}

void View::apply(const std::vector<KeyValue>& changes) {
  if (!changes.empty()) take(changes, changes.back().modified);
}

void View::take(const std::vector<KeyValue>& changes, Revision revision) {
  std::vector<Decoded> all;
  all.reserve(changes.size());
  for (const KeyValue& key : changes) all.push_back(decode(key));

  std::vector<std::pair<SharedEntry, SharedEntry>> rebound;
  bool have_nodes_changed = false;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const KeyValue& key = changes[i];
    auto& [kind, name, entry, known, live] = all[i];
    if (kind == Decoded::Kind::object) {
      rebound.emplace_back(rebind(name, entry), entry);
    } else if (kind != Decoded::Kind::other) {
      kind == Decoded::Kind::known ? set_or_erase(known_, name, known)
                                   : set_or_erase(live_, name, live);
      have_nodes_changed = true;
    } else if (key.key == keys_.head() && key.value) {
      head_ = key.modified;
      if (witnesses_.contains(*key.value)) witnesses_[*key.value] = head_;
    } else if (key.key == keys_.joined()) {
      joined_ = key.modified;
    } else if (key.key == keys_.birth()) {
      birth_ = key.value.value_or("");
    }
  }
  reached_ = revision;
  if (have_nodes_changed) recount();

  for (const auto& [before, after] : rebound) {
    for (const EntryListener& listener : entry_listeners_) listener(before, after);
  }
  if (have_nodes_changed) {
    for (const auto& listener : node_listeners_) listener();
  }
  changed_.notify();
}

SharedEntry View::rebind(const std::string& name, const SharedEntry& after) {
  SharedEntry before = find_any(name);
  if (before) {
    count(*before, -1);
    by_id_.erase(before->id);
    entries_.erase(name);
  }
  if (after) {
    count(*after, 1);
    by_id_[after->id] = entries_[name] = after;
  }
  return before;
}

void View::count(const Entry& entry, std::int64_t sign) {
  const std::int64_t wanted = std::min(entry.replicas, count_eligible(entry.durable));
  for (const Piece& piece : entry.pieces) {
    std::int64_t live = 0;
    for (const std::string& node : piece.copies) {
      tally_.nodes[node].copies += sign;
      live += live_.contains(node) ? 1 : 0;
    }
    for (const std::string& node : piece.behind) tally_.nodes[node].behind += sign;
    if (!piece.copies.empty()) {
      Tally::OfNode& first = tally_.nodes[piece.copies[0]];
      first.firsts += sign;
      if (entry.has_primary()) first.primaries += sign;
    }
    if (live == 0) tally_.unavailable += sign;
    if (live > 0 && live < wanted) tally_.degraded += sign;
  }
}

void View::recount() {
  eligible_ = {};
  for (const auto& [name, node] : known_) {
    eligible_[0] += node.is_draining ? 0 : 1;
    eligible_[1] += node.is_draining || !node.has_disk ? 0 : 1;
  }
  tally_ = {};
  for (const auto& [name, entry] : entries_) count(*entry, 1);
}

Later<bool> View::reach(Revision revision, Deadline deadline) {
  return changed_.until(deadline, [this, revision] { return reached_ >= revision; });
}

std::shared_ptr<Revision> View::witness(const std::string& token) {
  return {&witnesses_[token], [this, token](Revision*) { witnesses_.erase(token); }};
}

SharedEntry View::find_any(const std::string& name) const {
  const SharedEntry* entry = find_in(entries_, name);
  return entry != nullptr ? *entry : nullptr;
}

SharedEntry View::find(const std::string& name) const {
  const SharedEntry entry = find_any(name);
  return entry && entry->expires && *entry->expires <= loop_.wall_time() ? nullptr : entry;
}

SharedEntry View::find_id(const std::string& id) const {
  const SharedEntry* entry = find_in(by_id_, id);
  return entry != nullptr ? *entry : nullptr;
}

Located View::locate(const std::string& local) const {
  const std::optional<PieceId> piece = parse_local_name(local);
  const SharedEntry entry = piece ? find_id(piece->id) : nullptr;
  return entry && piece->shard < entry->pieces.size() ? Located{entry, piece->shard} : Located{};
}

const KnownNode* View::known(const std::string& node) const {
  return find_in(known_, node);
}

const LiveNode* View::live(const std::string& node) const {
  return find_in(live_, node);
}

Revision View::incarnation(const std::string& node) const {
  const LiveNode* found = live(node);
  return found != nullptr ? found->incarnation : 0;
}

std::string View::first_live(const Piece& piece) const {
  const auto found = std::ranges::find_if(
      piece.copies, [&](const std::string& node) { return live_.contains(node); });
  return found == piece.copies.end() ? "" : *found;
}

}  // namespace roost::cluster
