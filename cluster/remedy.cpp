// Decides where a piece's copies should be, given where they are.
#include "cluster/remedy.hpp"

namespace roost::cluster {
namespace {

/// Free memory that differs by less than this part of the largest budget counts as equal.
constexpr std::uint64_t memory_steps = 16;
/// Pieces move once the shares of two nodes' memory that are in use differ by this much.
constexpr double least_imbalance = 0.125;
/// A piece that takes less of a node's memory than this is not worth moving.
constexpr double least_share = 1.0 / 4096;

double share_of(const Standing& node, std::uint64_t bytes) {
  return static_cast<double>(bytes) /
         static_cast<double>(std::max<std::uint64_t>(node.memory.budget_bytes, 1));
}

class Diagnosis {
 public:
  Diagnosis(const Entry& entry, std::size_t shard, const Roster& roster,
            std::optional<std::uint64_t> bytes)
      : entry_(entry),
        piece_(entry.pieces[shard]),
        roster_(roster),
        bytes_(bytes.value_or(0)),
        is_size_known_(bytes.has_value()) {
    for (const std::string& name : piece_.copies) {
      const Standing* node = find(name);
      (node != nullptr && node->is_live && suits(*node) ? sound_ : unsound_).push_back(name);
    }
  }

  [[nodiscard]] std::optional<Remedy> remedy() const {
    if (auto added = add_missing()) return added;
    if (auto trimmed = trim()) return trimmed;
    if (!unsound_.empty() || !piece_.behind.empty()) return std::nullopt;
    std::optional<Remedy> moved = spread_primaries();
    if (!moved) moved = spread_memory();
    if (moved) moved->is_balancing = true;
    return moved;
  }

 private:
  [[nodiscard]] const Standing* find(const std::string& name) const {
    const auto found = std::ranges::find(roster_, name, &Standing::name);
    return found == roster_.end() ? nullptr : &*found;
  }

  [[nodiscard]] bool suits(const Standing& node) const {
    return node.suits(entry_.durable && node.name != entry_.node);
  }

  [[nodiscard]] bool has_room(const Standing& node) const {
    return entry_.place != Place::device || has(piece_.behind, node.name) ||
           node.memory.free_bytes() >= bytes_;
  }

  /// Those that could be given a copy, best first. One that is behind has most of it already.
  [[nodiscard]] std::vector<const Standing*> candidates() const {
    std::vector<const Standing*> nodes = rank(roster_, entry_.durable);
    std::erase_if(nodes, [&](const Standing* node) {
      return has(piece_.copies, node->name) || !has_room(*node);
    });
    std::stable_partition(nodes.begin(), nodes.end(), [&](const Standing* node) {
      return has(piece_.behind, node->name) || node->name == entry_.node;
    });
    return nodes;
  }

  [[nodiscard]] Remedy with(const std::string& added, const std::string& replaced = "") const {
    Remedy remedy{added, piece_.copies, piece_.behind};
    const auto place = std::ranges::find(remedy.copies, replaced);
    place != remedy.copies.end() ? void(*place = added) : remedy.copies.push_back(added);
    std::erase(remedy.behind, added);
    return remedy;
  }

  [[nodiscard]] std::optional<Remedy> add_missing() const {
    if (std::ssize(sound_) >= entry_.replicas) return std::nullopt;
    const std::vector<const Standing*> nodes = candidates();
    if (nodes.empty()) return std::nullopt;
    const auto is_awaited = [&](const std::string& name) {
      const Standing* node = find(name);
      return node != nullptr && node->is_awaited && suits(*node) && !has(sound_, name);
    };
    const std::int64_t awaited = std::ranges::count_if(piece_.copies, is_awaited) +
                                 std::ranges::count_if(piece_.behind, is_awaited);
    if (std::ssize(sound_) + awaited >= entry_.replicas && !has(piece_.behind, nodes[0]->name)) {
      return std::nullopt;
    }
    return with(nodes[0]->name);
  }

  /// Drops the copies that are no longer needed.
  [[nodiscard]] std::optional<Remedy> trim() const {
    const std::int64_t possible =
        std::ranges::count_if(roster_, [&](const Standing& node) { return suits(node); });
    const bool has_enough =
        !sound_.empty() && std::ssize(sound_) >= std::min(entry_.replicas, possible);
    Remedy remedy{"", piece_.copies, piece_.behind};
    if (has_enough) {
      remedy.copies = sound_;
      remedy.copies.resize(std::min<std::size_t>(sound_.size(), entry_.replicas));
      remedy.behind.clear();
    } else {
      std::erase_if(remedy.copies, [&](const std::string& name) { return find(name) == nullptr; });
      std::erase_if(remedy.behind, [&](const std::string& name) {
        return find(name) == nullptr || !suits(*find(name));
      });
    }
    if (remedy.copies.empty() ||
        (remedy.copies == piece_.copies && remedy.behind == piece_.behind)) {
      return std::nullopt;
    }
    return remedy;
  }

  /// A search is as slow as the node with the most of its table's shards.
  [[nodiscard]] std::optional<Remedy> spread_primaries() const {
    if (entry_.kind != ObjectKind::table || entry_.pieces.size() == 1) return std::nullopt;
    const std::string& own = piece_.copies[0];
    const auto led_by = [&](const std::string& name, const std::string& holder = "") {
      return std::ranges::count_if(entry_.pieces, [&](const Piece& piece) {
        return !piece.copies.empty() && piece.copies[0] == name &&
               (holder.empty() || has(piece.copies, holder) || has(piece.behind, holder));
      });
    };
    for (const Standing* node : rank(roster_, entry_.durable)) {
      if (led_by(node->name) + 2 > led_by(own)) continue;
      if (has(piece_.copies, node->name)) {
        Remedy remedy{"", piece_.copies};
        std::iter_swap(remedy.copies.begin(), std::ranges::find(remedy.copies, node->name));
        return remedy;
      }
      // Another shard may go there without being copied.
      if (led_by(own, node->name) == 0 && has_room(*node)) return with(node->name, own);
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<Remedy> spread_memory() const {
    if (entry_.place == Place::host) return std::nullopt;
    for (const std::string& name : piece_.copies) {
      const Standing& from = *find(name);
      // Moving the primary of one shard among several would undo what `spread_primaries` does.
      const bool leads_shard =
          entry_.has_primary() && entry_.pieces.size() > 1 && name == piece_.copies[0];
      if (name == entry_.node || leads_shard ||
          (is_size_known_ && share_of(from, bytes_) < least_share))
        continue;
      const double used = share_of(from, from.memory.used_bytes);
      for (const Standing* to : candidates()) {
        if (used - share_of(*to, to->memory.used_bytes) >= least_imbalance &&
            used - share_of(from, bytes_) >= share_of(*to, to->memory.used_bytes + bytes_)) {
          return with(to->name, name);
        }
      }
    }
    return std::nullopt;
  }

  const Entry& entry_;
  const Piece& piece_;
  const Roster& roster_;
  std::uint64_t bytes_;
  bool is_size_known_;
  /// The copies that are on live nodes which may keep them, and the rest.
  Strings sound_;
  Strings unsound_;
};

}  // namespace

std::vector<const Standing*> rank(const Roster& roster, bool durable) {
  std::vector<const Standing*> nodes;
  std::uint64_t step = 1;
  std::uint64_t most_free = 0;
  for (const Standing& node : roster) {
    if (!node.takes(durable)) continue;
    nodes.push_back(&node);
    step = std::max(step, node.memory.budget_bytes / memory_steps);
    most_free = std::max(most_free, node.memory.free_bytes());
  }
  std::ranges::stable_sort(nodes, {}, [&](const Standing* node) {
    return std::pair((most_free - node->memory.free_bytes()) / step, node->holds.copies);
  });
  return nodes;
}

std::optional<Remedy> find_remedy(const Entry& entry, std::size_t shard, const Roster& roster,
                                  std::optional<std::uint64_t> bytes) {
  return Diagnosis(entry, shard, roster, bytes).remedy();
}

void apply(const Remedy& remedy, const Strings& planned_from, Piece& piece) {
  if (piece.copies == planned_from) {
    piece.copies = remedy.copies;
    piece.behind = remedy.behind;
  } else if (!remedy.add.empty() && !has(piece.copies, remedy.add)) {
    piece.copies.push_back(remedy.add);
    std::erase(piece.behind, remedy.add);
  }
}

}  // namespace roost::cluster
