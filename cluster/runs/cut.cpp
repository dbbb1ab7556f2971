// Gathers placed units into stages, and writes the program of each.
#include "cluster/runs/cut.hpp"

#include <unordered_map>

#include "cluster/runs/excerpt.hpp"
#include "graph/check.hpp"

namespace roost::cluster {
namespace {

using graph::Import;
using graph::no_slot_id;
using graph::Program;
using SlotKind = Program::Slot::Kind;

/// Copies what one stage needs out of the whole program.
class Excerptor {
 public:
  Excerptor(const Flat& flat, const Sites& sites, const Units& units, Cut::Task& task)
      : program_(flat.program), sites_(sites), units_(units), task_(task) {
    excerpt_.shows_routes = program_.shows_routes;
    add_scope(0, *program_.graphs[0]->graph);
  }

  /// Units come in running order.
  void add(const Unit& unit) {
    if (unit.kind == Unit::Kind::fetch) return void(bring(unit.slot));
    const std::int32_t index = program_.slots[unit.slot].index;
    for (const SlotId input : program_.steps[index].inputs) bring(input);
    add_step(index);
  }

  /// Gives the steps that it has copied.
  std::size_t finish() {
    for (const SlotId output : task_.outputs) excerpt_.outputs.push_back(slots_.at(output));
    excerpt_.intermediates = task_.intermediates;
    task_.pieces.assign(pieces_.begin(), pieces_.end());
    task_.excerpt = pack(excerpt_);
    task_.key = graph::hash_of(task_.excerpt);
    return excerpt_.steps.size() + task_.excerpt.bytes() / 16;
  }

 private:
  /// With a stack of its own, since repeated steps may form a long chain.
  void bring(SlotId wanted) {
    std::vector<std::pair<SlotId, bool>> stack{{wanted, false}};
    while (!stack.empty()) {
      const auto [slot, has_operands] = stack.back();
      stack.pop_back();
      if (slot == no_slot_id || slots_.contains(slot)) continue;
      const auto [kind, index] = program_.slots[slot];
      if (kind != SlotKind::step || !units_.is_repeated[index]) {
        add_leaf(slot);
      } else if (has_operands) {
        add_step(index);
      } else {
        stack.emplace_back(slot, true);
        for (const SlotId input : program_.steps[index].inputs) stack.emplace_back(input, false);
      }
    }
  }

  SlotId add_slot(SlotId whole, SlotKind kind, std::size_t index) {
    excerpt_.slots.push_back({kind, static_cast<std::int32_t>(index)});
    return slots_[whole] = static_cast<SlotId>(excerpt_.slots.size() - 1);
  }

  void add_leaf(SlotId slot) {
    const auto [kind, index] = program_.slots[slot];
    if (kind == SlotKind::literal) {
      add_slot(slot, kind, excerpt_.literals.size());
      return excerpt_.literals.push_back(program_.literals[index]);
    }
    const std::string* piece = piece_of(program_, slot);
    const bool is_here = piece != nullptr && sites_.at(*piece).node == task_.node;
    if (is_here) pieces_.insert(*piece);
    if (is_here && kind == SlotKind::weight) {
      add_slot(slot, kind, excerpt_.weights.size());
      return excerpt_.weights.push_back({*piece, program_.weights[index].field});
    }
    Import import;
    if (kind == SlotKind::import) import.name = program_.imports[index].name;
    if (is_here) {
      import.kind = Import::Kind::key;
      import.field = program_.imports[index].field;
      const std::int32_t origin = program_.imports[index].origin;
      if (origin >= 0) import.origin = describe_step(origin);
    } else {
      import.place = task_.inputs.size();
      task_.inputs.push_back(slot);
      excerpt_.inputs.push_back(units_.is_sparse[slot] ? PortKind::sparse : PortKind::tensor);
    }
    import.slot = add_slot(slot, SlotKind::import, excerpt_.imports.size());
    excerpt_.imports.push_back(std::move(import));
  }

  std::int32_t add_scope(std::int32_t scope, const StoredGraph& graph) {
    const auto [entry, is_new] = scopes_.try_emplace(scope, excerpt_.scopes.size());
    if (is_new)
      excerpt_.scopes.push_back({program_.scopes[scope], graph.spec.opset, graph.settings});
    return entry->second;
  }

  /// A copy that has no inputs and outputs, and so serves only in messages.
  std::int32_t describe_step(std::int32_t index) {
    const Program::Step& step = program_.steps[index];
    const auto [node, is_new] = nodes_.try_emplace(step.node, excerpt_.nodes.size());
    if (is_new) excerpt_.nodes.push_back(*step.node);
    excerpt_.steps.push_back({node->second, add_scope(step.scope, *step.graph)});
    return static_cast<std::int32_t>(excerpt_.steps.size() - 1);
  }

  void add_step(std::int32_t index) {
    const Program::Step& whole = program_.steps[index];
    const std::int32_t place = describe_step(index);
    Excerpt::Step& step = excerpt_.steps.back();
    if (whole.port != nullptr) step.port = *whole.port;
    if (whole.node->op == "Search") pieces_.insert(graph::target_of(*whole.node));
    for (const SlotId input : whole.inputs) {
      step.inputs.push_back(input == no_slot_id ? input : slots_.at(input));
      if (input == no_slot_id) continue;
      const auto [kind, own] = excerpt_.slots[step.inputs.back()];
      if (kind == SlotKind::import) excerpt_.imports[own].is_read = true;
    }
    for (const SlotId output : whole.outputs) {
      step.outputs.push_back(add_slot(output, SlotKind::step, place));
    }
  }

  const Program& program_;
  const Sites& sites_;
  const Units& units_;
  Cut::Task& task_;
  Excerpt excerpt_;
  std::unordered_map<SlotId, SlotId> slots_;
  std::unordered_map<std::int32_t, std::int32_t> scopes_;
  std::unordered_map<const Node*, std::size_t> nodes_;
  std::set<std::string> pieces_;
};

class Cutter {
 public:
  Cutter(const Flat& flat, const Sites& sites, Units units)
      : flat_(flat), sites_(sites), units_(std::move(units)), task_of_(units_.all.size()) {}

  Cut cut() {
    group();
    cut_.outputs = flat_.program.outputs;
    for (const SlotId slot : cut_.outputs) pass(slot, false);
    for (std::size_t task = 0; task < members_.size(); ++task) {
      for (const Unit* unit : members_[task]) link(*unit, task);
    }
    std::set<std::string> read;
    std::size_t effort = 0;
    for (std::size_t index = 0; index < members_.size(); ++index) {
      Cut::Task& task = cut_.tasks[index];
      members_[index][0]->is_staged() ? check_effort(effort += write_stage(task, members_[index]))
                                      : describe(task, *members_[index][0]);
      cut_.bytes += sizeof task + task.excerpt.bytes();
      for (const std::string& name : task.pieces) {
        if (sites_.at(name).piece.entry->has_primary() && !read.insert(name).second) {
          cut_.watched.insert(name);
        }
      }
    }
    return std::move(cut_);
  }

 private:
  void group() {
    std::map<std::tuple<std::size_t, std::string, std::size_t, std::size_t>,
             std::vector<const Unit*>>
        groups;
    for (std::size_t index = 0; index < units_.all.size(); ++index) {
      const Unit& unit = units_.all[index];
      // A program cannot both read a sparse tensor or a tuple and give it out whole.
      const bool is_alone =
          !unit.is_staged() || (unit.kind == Unit::Kind::fetch &&
                                (units_.is_sparse[unit.slot] || flat_.tuples.contains(unit.slot)));
      if (!unit.guard) continue;
      groups[{unit.level, unit.node, *unit.guard, is_alone ? index + 1 : 0}].push_back(&unit);
    }
    for (auto& [key, members] : groups) {
      for (const Unit* unit : members) task_of_[unit - units_.all.data()] = members_.size();
      cut_.tasks.push_back({.node = members[0]->node});
      members_.push_back(std::move(members));
    }
  }

  void link(const Unit& unit, std::size_t task) {
    for (std::size_t place = 0; place < unit.reads.size(); ++place) {
      const SlotId slot = unit.reads[place];
      const bool is_inside =
          !is_given(flat_.program, slot) &&
          (!is_passed(flat_, sites_, unit, slot) || task_of_[units_.makers[slot]] == task);
      const bool is_branch = unit.kind == Unit::Kind::choice && place > 0;
      if (!is_inside) pass(slot, unit.is_staged() || is_branch);
    }
  }

  /// Some task, or else the caller, needs it from outside.
  void pass(SlotId slot, bool may_stay) {
    if (!may_stay) wanted_.insert(slot);
    if (!passed_.insert(slot).second) return;
    if (is_given(flat_.program, slot)) {
      const Import& import = flat_.program.imports[flat_.program.slots[slot].index];
      return cut_.given.push_back({import, flat_.describe(import)});
    }
    const std::size_t task = cut_.makers[slot] = task_of_[units_.makers[slot]];
    cut_.tasks[task].outputs.push_back(slot);
  }

  std::size_t write_stage(Cut::Task& task, const std::vector<const Unit*>& members) {
    for (std::size_t place = 0; place < task.outputs.size(); ++place) {
      if (!wanted_.contains(task.outputs[place])) task.intermediates.push_back(place);
    }
    Excerptor excerptor(flat_, sites_, units_, task);
    for (const Unit* unit : members) excerptor.add(*unit);
    return excerptor.finish();
  }

  void describe(Cut::Task& task, const Unit& unit) const {
    const std::int32_t step = flat_.program.slots[unit.slot].index;
    task.kind = unit.kind;
    task.inputs = unit.reads;
    task.label = flat_.program.describe(step);
    if (unit.kind != Unit::Kind::merge) return;
    task.metric = flat_.merges.at(step);
    task.outputs = flat_.program.steps[step].outputs;
    task.outputs.resize(std::min<std::size_t>(task.outputs.size(), 2));
  }

  const Flat& flat_;
  const Sites& sites_;
  const Units units_;
  Cut cut_;
  std::vector<std::size_t> task_of_;
  std::vector<std::vector<const Unit*>> members_;
  std::set<SlotId> passed_;
  /// By the coordinator itself.
  std::set<SlotId> wanted_;
};

}  // namespace

Cut cut_into_stages(const Flat& flat, const Sites& sites, const std::string& home,
                    bool names_home) {
  return Cutter(flat, sites, place_units(flat, sites, home, names_home)).cut();
}

}  // namespace roost::cluster
