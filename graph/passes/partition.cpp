// Each primitive runs where most of its operands' bytes are, and as early as they allow.
#include "graph/passes/partition.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "graph/passes/hoist_weights.hpp"

namespace roost::graph {
namespace {

/// Stored data would also take room on a second device, so it is more reluctant to move.
constexpr double stored_weight = 16;

class Cutter {
 public:
  Cutter(const Ir& ir, std::vector<Feed>& feeds, std::size_t home)
      : ir_(ir),
        feeds_(feeds),
        home_(home),
        is_stable_(find_stable(ir, feeds)),
        facts_(ir.size()) {}

  Partition run(const std::map<std::string, TableFacts>& tables) {
    for (Id id = 0; id < ir_.size(); ++id) follow_data(id);
    for (Id id = ir_.size(); id-- > 0;) follow_readers(id, tables);
    for (Id id = 0; id < ir_.size(); ++id) find_level(id);
    delay_weights();

    for (const Id output : ir_.outputs) {
      result_.outputs.push_back(is_hits(output) ? feed_of(output) : add_output(output));
    }
    for (Id id = 0; id < ir_.size(); ++id) connect(id);
    for (auto& [place, members] : groups_) result_.parts.push_back(part_of(place, members));
    return std::move(result_);
  }

 private:
  /// A level, a device, and for a search its value.
  using Place = std::tuple<int, std::size_t, Id>;

  struct Facts {
    /// For what every part can have a copy of (leaves, and views that leave nothing out), the value
    /// beneath; else the value itself.
    Id base = -1;
    std::optional<std::size_t> device;
    int level = 0;
    /// Through which other parts read it.
    std::optional<std::size_t> feed;
  };

  struct Group {
    std::vector<Id> outputs;
    std::vector<std::size_t> feeds;
  };

  [[nodiscard]] bool is_hits(Id id) const { return ir_[id].is<prim::Search, prim::Distances>(); }
  [[nodiscard]] bool is_work(Id id) const {
    return facts_[id].base == id && !ir_[id].operands.empty();
  }

  void follow_data(Id id) {
    const Definition& value = ir_[id];
    Facts& facts = facts_[id];
    const bool is_copied =
        is_view(value) && count_of(value.shape) >= count_of(ir_[value.operands[0]].shape);
    facts.base = is_copied ? facts_[value.operands[0]].base : id;
    if (const auto* source = value.as<prim::Source>()) facts.device = feeds_[source->feed].device;
    if (is_hits(id)) return;
    std::map<std::size_t, double> pull;
    for (const Id operand : value.operands) {
      const Id base = facts_[operand].base;
      if (!facts_[base].device) continue;
      pull[*facts_[base].device] +=
          static_cast<double>(bytes_of(ir_[base])) * (is_stable_[base] ? stored_weight : 1);
    }
    const auto strongest =
        std::ranges::max_element(pull, {}, [](auto& each) { return each.second; });
    if (strongest != pull.end()) facts.device = strongest->first;
  }

  void follow_readers(Id id, const std::map<std::string, TableFacts>& tables) {
    Facts& facts = facts_[id];
    if (const auto* search = ir_[id].as<prim::Search>()) {
      facts.device = tables.at(search->table).devices[0];
    }
    if (!facts.device) facts.device = home_;
    for (const Id operand : ir_[id].operands) {
      if (!facts_[operand].device) facts_[operand].device = facts.device;
    }
  }

  void find_level(Id id) {
    Facts& facts = facts_[id];
    for (const Id operand : ir_[id].operands) {
      const Id base = facts_[operand].base;
      const bool crosses = is_hits(base) || (is_work(base) && facts_[base].device != facts.device);
      facts.level = std::max(facts.level, facts_[base].level + (crosses ? 1 : 0));
    }
    // After the part that makes its queries, which may be on the same device.
    if (ir_[id].is<prim::Search>()) facts.level += 1;
  }

  /// A weight's formula belongs in the part that uses it, where it can be hoisted.
  void delay_weights() {
    std::vector<int> needed_by(ir_.size(), INT_MAX);
    for (const Id output : ir_.outputs) needed_by[facts_[output].base] = 0;
    for (Id id = ir_.size(); id-- > 0;) {
      Facts& facts = facts_[id];
      if (!is_work(id)) continue;
      if (is_stable_[id]) facts.level = std::max(facts.level, needed_by[id]);
      for (const Id operand : ir_[id].operands) {
        const Id base = facts_[operand].base;
        const bool stays = facts_[base].device == facts.device && !is_hits(id);
        needed_by[base] = std::min(needed_by[base], stays ? facts.level : 0);
      }
    }
  }

  /// A copied view is made in the part of what it is a view of, where there is one.
  [[nodiscard]] Place place_of(Id id) const {
    if (ir_[id].is<prim::Distances>()) id = ir_[id].operands[0];
    const Facts& own = facts_[id];
    if (ir_[id].is<prim::Search>()) return {own.level, *own.device, id};
    const Facts& facts = is_work(own.base) && !is_hits(own.base) ? facts_[own.base] : own;
    return {facts.level, *facts.device, -1};
  }

  std::size_t new_feed(Id id) {
    feeds_.push_back({ir_[id].dtype, ir_[id].shape});
    return feeds_.size() - 1;
  }

  std::size_t add_output(Id id) {
    const Place place = place_of(id);
    Group& group = groups_[place];
    group.outputs.push_back(id);
    group.feeds.push_back(new_feed(id));
    feeds_.back().device = std::get<1>(place);
    if (!facts_[id].feed) facts_[id].feed = group.feeds.back();
    return group.feeds.back();
  }

  std::size_t feed_of(Id id) {
    if (facts_[id].feed) return *facts_[id].feed;
    return is_hits(id) ? *(facts_[id].feed = new_feed(id)) : add_output(id);
  }

  void connect(Id id) {
    const Definition& value = ir_[id];
    if (value.is<prim::Search>()) {
      // The distances get a feed even if nothing reads them.
      const std::size_t unread = feeds_.size();
      feeds_.push_back({DType::float32, value.shape});
      groups_[place_of(id)].feeds = {feed_of(id), unread, feed_of(value.operands[0])};
    } else if (value.is<prim::Distances>()) {
      groups_[place_of(id)].feeds[1] = feed_of(id);
    } else if (is_work(id)) {
      for (const Id operand : value.operands) {
        const Id base = facts_[operand].base;
        if (is_work(base) && place_of(base) != place_of(id)) feed_of(base);
      }
    }
  }

  Part part_of(const Place& place, const Group& group) {
    const auto [level, device, search] = place;
    if (search >= 0) {
      return {device,
              {},
              {group.feeds[0], group.feeds[1]},
              ir_[search].as<prim::Search>()->table,
              group.feeds[2],
              ir_[search].origin};
    }
    const auto cut = [&](Id id) -> std::optional<Primitive> {
      if (!is_work(id) || place_of(id) == place) return std::nullopt;
      return prim::Source{facts_[id].feed.value()};
    };
    return {device, extract(ir_, group.outputs, cut), group.feeds};
  }

  const Ir& ir_;
  std::vector<Feed>& feeds_;
  std::size_t home_;
  std::vector<bool> is_stable_;
  std::vector<Facts> facts_;
  std::map<Place, Group> groups_;
  Partition result_;
};

/// Each output needs memory of its own, and a search writes its results only once.
void copy_repeated_hits(Ir& ir) {
  std::set<Id> seen;
  for (Id& output : ir.outputs) {
    const Definition& value = ir[output];
    if (!value.is<prim::Search, prim::Distances>() || seen.insert(output).second) continue;
    ir.values.push_back({prim::Reshape{}, {output}, value.dtype, value.shape, value.origin});
    output = ir.size() - 1;
  }
}

}  // namespace

Partition partition(Ir ir, std::vector<Feed>& feeds,
                    const std::map<std::string, TableFacts>& tables, std::size_t home) {
  copy_repeated_hits(ir);
  return Cutter(ir, feeds, home).run(tables);
}

}  // namespace roost::graph
