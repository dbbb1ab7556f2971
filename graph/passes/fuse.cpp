// Groups primitives into kernels. Going from the outputs back, a value joins a group when all of
// its readers are in that group: the group's root then post-dominates it, and every path between
// them qualifies. So values that the caller asked for, or that two kernels read, stay in memory.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/passes/passes.hpp"

namespace roost::graph {
namespace {

constexpr int most_operators = 128;
constexpr std::size_t most_arguments = 32;
/// Bounds how deep a kernel's walk through views, and the scheduler's through joins, can go.
constexpr int longest_chain = 24;
/// Below this many elements a launch costs more than any work that it could save.
constexpr std::int64_t small_size = 4096;

constexpr Id unread = -1;
/// Read by several groups, or by something that needs it in memory.
constexpr Id shared = -2;

bool is_loop_work(const Definition& value) {
  return value.is<prim::Map, prim::Cast, prim::Guard, prim::Gather, prim::Reduce>();
}

bool is_costly(const Definition& value) {
  const auto* map = value.as<prim::Map>();
  return map != nullptr &&
         (map->op == Op::div || map->op == Op::rem || map->op == Op::pow || map->op >= Op::sqrt);
}

/// Whether two axes of the result move along one of the operand, as those of a window do.
bool unfolds(const Definition& value) {
  const auto* view = value.as<prim::View>();
  if (view == nullptr) return false;
  std::uint64_t moved = 0;
  for (std::size_t axis = 0; axis < value.shape.size(); ++axis) {
    if (view->steps[axis].axis < 0 || value.shape[axis] == 1) continue;
    const std::uint64_t bit = std::uint64_t{1} << view->steps[axis].axis;
    if ((std::exchange(moved, moved | bit) & bit) != 0) return true;
  }
  return false;
}

class Fuser {
 public:
  Fuser(const Ir& ir, bool joins)
      : ir_(ir), joins_(joins), uses_(count_uses(ir)), facts_(ir.size()), is_root_(ir.size()) {
    for (Id id = 0; id < ir.size(); ++id) look_back(id);
    for (const Id output : ir.outputs) facts_[output].readers = shared;
    for (Id id = ir.size(); id-- > 0;) decide(id);
  }

  std::vector<bool> take() { return std::move(is_root_); }

 private:
  struct Facts {
    /// A scalar that kernels have as a constant, perhaps broadcast.
    bool is_immediate = false;
    /// Computed from reductions, so a kernel computes it once for each row.
    bool is_per_row = false;
    /// Loop work, or views that are its only reader and do not repeat it.
    bool ends_own_work = false;
    int chain = 0;

    /// The one group that reads it.
    Id readers = unread;
    /// Whether that group would compute each element many times.
    bool is_repeated = false;
    /// Its one reader is a join, which has it computed straight into its place.
    bool is_part = false;
  };

  struct Group {
    int operators = 1;
    std::set<Id> arguments;
  };

  [[nodiscard]] bool expands(Id id) const {
    return is_view(ir_[id]) && count_of(ir_[id].shape) > count_of(ir_[ir_[id].operands[0]].shape);
  }

  void look_back(Id id) {
    const Definition& value = ir_[id];
    Facts& facts = facts_[id];
    facts.is_immediate = value.is<prim::Literal>() && count_of(value.shape) == 1;
    facts.ends_own_work = is_loop_work(value);
    facts.is_per_row = value.is<prim::Reduce>();
    if (is_view(value)) {
      const Facts& base = facts_[value.operands[0]];
      facts.is_immediate = base.is_immediate;
      facts.is_per_row = base.is_per_row && !expands(id);
      facts.ends_own_work = base.ends_own_work && uses_[value.operands[0]] == 1 && !expands(id);
    } else if (value.is<prim::Map, prim::Cast, prim::Guard>()) {
      facts.is_per_row = std::ranges::any_of(
          value.operands, [&](Id operand) { return facts_[operand].is_per_row; });
    }
    if (is_view(value) || value.is<prim::Concat>()) {
      for (const Id operand : value.operands) {
        facts.chain = std::max(facts.chain, facts_[operand].chain + 1);
      }
      if (facts.chain > longest_chain) facts = {.chain = 0}, is_root_[id] = true;
    }
  }

  [[nodiscard]] bool can_join(Id id) {
    const Facts& facts = facts_[id];
    if (!joins_ || facts.readers < 0 || is_root_[id]) return false;
    if (facts.is_repeated && !facts.is_per_row && is_costly(ir_[id])) return false;
    const Group& group = groups_[facts.readers];
    return group.operators < most_operators &&
           group.arguments.size() + ir_[id].operands.size() <= most_arguments;
  }

  void decide(Id id) {
    const Definition& value = ir_[id];
    const Facts& facts = facts_[id];
    if (facts.is_immediate || value.operands.empty()) return;
    if (!is_loop_work(value) && !is_view(value)) {
      const bool is_join = value.is<prim::Concat>();
      is_root_[id] = is_root_[id] || (is_join && !facts.is_part);
      for (std::size_t i = 0; i < value.operands.size(); ++i) {
        const Id operand = value.operands[i];
        facts_[operand].readers = shared;
        facts_[operand].is_part =
            joins_ && uses_[operand] == 1 && (is_join || (i == 0 && value.is<prim::Scatter>()));
      }
      return;
    }

    Id group = id;
    if (can_join(id)) {
      group = facts.readers;
      groups_[group].operators += 1;
      groups_[group].arguments.erase(id);
    } else if (facts.is_part && !is_root_[id]) {
      // A group of its own, which the join writes.
    } else if (is_root_[id] || !is_view(value) || (joins_ && facts.ends_own_work)) {
      is_root_[id] = true;
    } else {
      group = shared;
    }
    pass_on(id, group);
  }

  void pass_on(Id id, Id group) {
    const Definition& value = ir_[id];
    const bool is_repeated = (group != id && facts_[id].is_repeated && !value.is<prim::Reduce>()) ||
                             (expands(id) && count_of(value.shape) > small_size);
    for (std::size_t i = 0; i < value.operands.size(); ++i) {
      Facts& operand = facts_[value.operands[i]];
      const bool needs_memory =
          (i == 0 && value.is<prim::Gather>()) || (expands(id) && unfolds(value));
      const bool is_alone = operand.readers == unread || operand.readers == group;
      operand.readers = is_alone && !needs_memory ? group : shared;
      operand.is_repeated = operand.is_repeated || is_repeated;
      if (group >= 0 && !operand.is_immediate) groups_[group].arguments.insert(value.operands[i]);
    }
  }

  const Ir& ir_;
  bool joins_;
  std::vector<int> uses_;
  std::vector<Facts> facts_;
  std::vector<bool> is_root_;
  std::map<Id, Group> groups_;
};

}  // namespace

std::vector<bool> fuse(const Ir& ir, bool joins) {
  return Fuser(ir, joins).take();
}

}  // namespace roost::graph
