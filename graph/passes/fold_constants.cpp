// Computes what depends on constants and shapes alone, with the CPU's own kernels.
#include "graph/passes/fold_constants.hpp"

#include <algorithm>
#include <cstring>

#include "core/fail.hpp"
#include "device/cpu/evaluate.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/rewrite.hpp"

namespace roost::graph {
namespace {

/// Anything larger is left to a device, which has the threads and the budget for it.
constexpr std::int64_t largest_constant = 1 << 17;
/// Larger values are cheaper to compute again than to keep for every shape.
constexpr std::int64_t largest_literal = 64;
constexpr Id longest_repeated = 256;
constexpr std::size_t most_large_known = 16;
constexpr std::size_t largest_arena_bytes = std::size_t{256} << 20;

std::vector<Tensor> evaluate(const Ir& ir, const Program& program) {
  Draft draft = schedule(ir, {});
  std::vector<Tensor> outputs;
  for (const Id output : ir.outputs) outputs.emplace_back(ir[output].dtype, ir[output].shape);
  const MemoryPlan plan = plan_memory(lifetimes_of(draft));
  if (plan.bytes > largest_arena_bytes) {
    fail(ErrorKind::exhausted, "computing the graph's constants takes {} bytes; the limit is {}",
         plan.bytes, largest_arena_bytes);
  }
  Tensor arena(DType::uint8, {static_cast<std::int64_t>(plan.bytes)});
  const auto address = [&](int index) {
    Block& block = draft.blocks[index];
    if (block.kind == Block::Kind::scratch) return arena.data() + plan.offsets[index];
    return (block.kind == Block::Kind::output ? outputs[block.index] : block.literal).data();
  };
  for (Draft::Call& call : draft.calls) {
    std::vector<void*> arguments;
    for (const auto& argument : call.arguments) {
      arguments.push_back(address(argument.block) + argument.offset_bytes);
    }
    call.kernel.alignments.assign(arguments.size(), 1);
    if (const auto fault = cpu::evaluate(call.kernel, arguments)) {
      throw failure(program, draft.sites[fault->site], *fault);
    }
  }
  return outputs;
}

/// A scalar costs a kernel nothing.
Val literal_of(Builder& builder, const Tensor& value) {
  const std::size_t step = size_of(value.dtype());
  if (std::memcmp(value.data(), value.data() + step, value.bytes() - step) != 0) {
    return builder.constant(value);
  }
  return broadcast_to(builder.constant(Tensor::view(value.dtype(), {}, value.data())),
                      value.shape());
}

}  // namespace

bool Folder::is_constant(const Ir& ir, Id id) {
  while (std::ssize(is_constant_) <= id) {
    const Definition& value = ir[static_cast<Id>(is_constant_.size())];
    const bool needs_device = value.is<prim::Source, prim::Window, prim::Matmul, prim::Conv,
                                       prim::Attention, prim::Bag, prim::Search>();
    is_constant_.push_back(!needs_device && count_of(value.shape) <= largest_constant &&
                           std::ranges::all_of(value.operands, [&](Id operand) {
                             return bool(is_constant_[operand]);
                           }));
  }
  return is_constant_[id];
}

Tensor Folder::value(const Ir& ir, Id id) {
  if (const auto found = known_.find(id); found != known_.end()) return found->second;
  std::vector<Id> wanted{id};
  const Ir part = extract(ir, {id}, [&](Id step) {
    if (count_of(ir[step].shape) <= largest_literal && !known_.contains(step))
      wanted.push_back(step);
    return recall(step);
  });
  // A long chain that is asked about at every link would otherwise be computed again each time.
  const bool is_long = part.size() > longest_repeated;
  const std::vector<Tensor> found = is_long ? values(ir, wanted) : evaluate(part, program_);
  for (std::size_t i = 0; i < found.size(); ++i) known_.emplace(wanted[i], found[i]);
  if (count_of(ir[id].shape) > largest_literal) large_.push_back(id);
  if (large_.size() > most_large_known) {
    known_.erase(large_.front());
    large_.pop_front();
  }
  return found[0];
}

std::vector<Tensor> Folder::values(const Ir& ir, const std::vector<Id>& ids) const {
  return evaluate(extract(ir, ids, [&](Id id) { return recall(id); }), program_);
}

std::optional<Primitive> Folder::recall(Id id) const {
  const auto found = known_.find(id);
  if (found == known_.end()) return std::nullopt;
  return prim::Literal{found->second};
}

Ir fold_constants(const Ir& ir, const Program& program) {
  Folder folder(program);
  std::vector<bool> is_wanted(ir.size());
  for (const Id output : ir.outputs) is_wanted[output] = true;
  std::vector<Id> folded;
  for (Id id = ir.size(); id-- > 0;) {
    if (!is_wanted[id]) continue;
    const Definition& value = ir[id];
    const std::int64_t count = count_of(value.shape);
    const bool only_repeats = is_view(value) && count >= count_of(ir[value.operands[0]].shape);
    if (!value.operands.empty() && !only_repeats && count > 0 && count <= largest_literal &&
        folder.is_constant(ir, id)) {
      folded.push_back(id);
    } else {
      for (const Id operand : value.operands) is_wanted[operand] = true;
    }
  }

  std::vector<Tensor> values = folder.values(ir, folded);
  Rewriter next(ir);
  return next.run([&](Id id) {
    if (folded.empty() || folded.back() != id) return Val();
    folded.pop_back();
    return literal_of(next.b, values[folded.size()]);
  });
}

}  // namespace roost::graph
