// Runs a large batch a few rows at a time, so that its intermediates stay in a CPU's cache.
#include "graph/passes/slice_batch.hpp"

#include <algorithm>

#include "device/portable.hpp"
#include "graph/passes/prove_batchable.hpp"

namespace roost::graph {
namespace {

/// About a last-level cache, and enough work to hide reading the weights once more.
constexpr std::size_t slice_scratch_bytes = std::size_t{24} << 20;

bool is_one_routine(const Plan& plan) {
  return !plan.broken && plan.stages.size() == 1 && !plan.stages[0].table;
}

}  // namespace

std::optional<std::int64_t> choose_slice(const Plan& plan, const Situation& situation,
                                         const Target& target) {
  const auto is_sparse = [](const auto& entry) { return entry.second.form == Given::Form::sparse; };
  if (!target.optimize || !is_one_routine(plan) || !situation.answers.empty() ||
      std::ranges::any_of(situation.given, is_sparse)) {
    return std::nullopt;
  }
  const Stage& stage = plan.stages[0];
  const std::int64_t rows = rows_of(situation).value_or(0);
  const auto slices =
      static_cast<std::int64_t>(ceil_div(stage.routine.scratch_bytes, slice_scratch_bytes));
  // A GPU wants its kernels large, and counts on the alignment of their arguments.
  if (target.stores[stage.device]->device().traits().memory != Memory::host || rows < 2 ||
      slices < 2) {
    return std::nullopt;
  }
  // The last slice overlaps the one before it, so take a size that nearly divides the rows.
  std::int64_t size = ceil_div(rows, slices);
  while (round_up(rows, size) - rows > rows / 32) --size;
  return size;
}

std::optional<Plan> repeat_over(Plan plan, std::int64_t slice_rows, std::int64_t rows) {
  if (!is_one_routine(plan)) return std::nullopt;
  plan.stages[0].slicing = {slice_rows, rows};
  for (Feed& output : plan.made) output.shape[0] = rows;
  return plan;
}

}  // namespace roost::graph
