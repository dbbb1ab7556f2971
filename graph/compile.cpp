// The order of the passes.
#include <algorithm>

#include "graph/assemble.hpp"
#include "graph/passes/fold_constants.hpp"
#include "graph/passes/hoist_weights.hpp"
#include "graph/passes/partition.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/roll_buffers.hpp"

namespace roost::graph {
namespace {

/// The same for equal formulas over different tensors.
Hash hash_formula(const Ir& ir) {
  Hasher hasher;
  for (const Definition& value : ir.values) {
    if (value.is<prim::Source>()) {
      hasher.add(value.dtype, value.shape);
    } else {
      hash_definition(hasher.add(value.operands), value, value.shape);
    }
  }
  return hasher.finish();
}

/// The greatest share that a stage's intermediates take of the room beside its operands.
double crowding(const Plan& plan, const Situation& situation, const Target& target) {
  double most = 0;
  for (const Stage& stage : plan.stages) {
    auto room = static_cast<double>(target.stores[stage.device]->device().pool().budget_bytes());
    for (const auto* feeds : {&stage.reads, &stage.outputs}) {
      for (const std::size_t feed : *feeds) {
        const bool is_given = feed < situation.feeds();
        room -= static_cast<double>(
            (is_given ? situation.feed(feed) : plan.made[feed - situation.feeds()]).bytes());
      }
    }
    const std::size_t arena = stage.routine.scratch_bytes + stage.routine.workspace_bytes;
    most = std::max(most, static_cast<double>(arena) / std::max(room, 1.0));
  }
  return most;
}

class Compilation {
 public:
  Compilation(const Program& program, const Situation& situation, const Target& target,
              bool saves_memory)
      : program_(program), situation_(situation), target_(target), saves_memory_(saves_memory) {
    for (std::size_t index = 0; index < situation.feeds(); ++index) {
      Feed& feed = feeds_.emplace_back(situation.feed(index));
      if (target.brings_weights && feed.record == program.graphs[0].get())
        feed.device = target.home;
    }
  }

  Plan run(const Lowering& lowering) {
    const Ir live = drop_dead_code(lowering.ir);
    const Ir ir = target_.optimize ? optimize(live) : expand(live, *target_.abilities);
    Partition cut = partition(drop_dead_code(ir), feeds_, situation_.tables, target_.home);
    Plan plan{{},
              {feeds_.begin() + static_cast<std::ptrdiff_t>(situation_.feeds()), feeds_.end()},
              std::move(cut.outputs),
              lowering.broken};
    for (Part& part : cut.parts) plan.stages.push_back(stage_of(std::move(part)));
    return plan;
  }

 private:
  [[nodiscard]] Precision precision_of(std::int32_t step) const {
    if (step < 0 || !target_.optimize) return Precision::float32;
    return program_.steps[step].graph->settings.precision;
  }

  [[nodiscard]] Ir optimize(const Ir& live) const {
    const kernel::Abilities& abilities = *target_.abilities;
    const auto tidy = [](const Ir& ir) {
      return drop_dead_code(share_subexpressions(simplify(ir)));
    };
    const auto fold = [&](const Ir& ir) { return tidy(fold_constants(simplify(ir), program_)); };
    Ir ir = drop_dead_code(match_gelu(fold(resolve_gathers(live, program_))));
    if (const auto wide = widen_halves(ir, abilities)) ir = fold(*wide);
    ir = roll_buffers(ir, program_, abilities, saves_memory_);
    ir = tidy(expand(drop_dead_code(match_attention(ir, abilities)), abilities));
    ir = fuse_epilogues(ir, abilities, find_stable(ir, feeds_));
    return tidy(
        lower_precision(ir, abilities, [&](std::int32_t step) { return precision_of(step); }));
  }

  /// A graph's own weights give way to their packed form, but other tensors stay beside theirs.
  [[nodiscard]] bool is_tensor(std::size_t feed) const {
    return feeds_[feed].record != nullptr && !feeds_[feed].record->graph;
  }

  /// Whether the device can hold the tensors that a part reads twice over, and still work.
  [[nodiscard]] bool has_room_to_pack(const Part& part) const {
    std::size_t bytes = 0;
    for (const Definition& value : part.ir.values) {
      const auto* source = value.as<prim::Source>();
      if (source != nullptr && is_tensor(source->feed)) bytes += bytes_of(value);
    }
    return bytes <= target_.stores[part.device]->device().pool().budget_bytes() / 3;
  }

  Stage stage_of(Part part) {
    Stage stage{.device = part.device, .outputs = std::move(part.outputs)};
    if (part.table) {
      stage.reads = {part.queries};
      stage.table = std::move(part.table);
      stage.origin = part.origin;
      return stage;
    }
    const std::size_t shared_feeds = feeds_.size();
    std::map<std::size_t, Ir> formulas;
    if (target_.optimize) part.ir = drop_dead_code(hoist_weights(part.ir, feeds_, formulas));
    const bool packs_tensors = has_room_to_pack(part);
    const ScheduleOptions options{
        target_.optimize,
        [&](std::size_t feed) {
          return feeds_[feed].is_stored && (packs_tensors || !is_tensor(feed));
        },
        [&](std::int32_t step) { return precision_of(step) != Precision::float32; }};
    std::map<std::size_t, DraftRecipe> recipes;
    for (const auto& [feed, formula] : formulas) {
      recipes[feed] = {schedule(formula, options), hash_formula(formula), invert(formula)};
    }
    assemble(stage, schedule(part.ir, options), std::move(recipes), feeds_.size(),
             target_.stores[part.device]->device());
    feeds_.resize(shared_feeds);
    return stage;
  }

  const Program& program_;
  const Situation& situation_;
  const Target& target_;
  bool saves_memory_;
  std::vector<Feed> feeds_;
};

}  // namespace

Plan compile(const Program& program, const Situation& situation, const Lowering& lowering,
             const Target& target) {
  Plan quick = Compilation(program, situation, target, false).run(lowering);
  // Other tensors need room too, and a plan outlives any look at what is free.
  const double share = crowding(quick, situation, target);
  const auto slides = [](const Definition& value) { return value.is<prim::Window, prim::Conv>(); };
  if (share <= 0.5 || !target.optimize || std::ranges::none_of(lowering.ir.values, slides)) {
    return quick;
  }
  Plan small = Compilation(program, situation, target, true).run(lowering);
  return std::move(crowding(small, situation, target) < share ? small : quick);
}

}  // namespace roost::graph
