// Joins kernels that are too small to fill a device and do not depend on each other: the parts of a
// join, and the lookups of a model's many sparse features with the maths around them.
#include <algorithm>
#include <numeric>

#include "graph/passes/passes.hpp"

namespace roost::graph {
namespace {

constexpr std::size_t most_arguments = 64;
constexpr std::size_t most_instructions = 256;
constexpr std::size_t most_bags = 256;
constexpr std::int64_t largest_loop = 1 << 17;

bool is_bag(const Draft::Call& call) {
  return std::holds_alternative<kernel::Bags>(call.kernel.work);
}

/// The earliest round in which each call could run. Calls that write one block keep their order,
/// unless they are loops or bags, which write separate parts.
std::vector<int> find_rounds(const Draft& draft) {
  std::vector<int> ready(draft.blocks.size());
  std::vector<int> rounds;
  for (const Draft::Call& call : draft.calls) {
    const bool writes_part = std::holds_alternative<kernel::Loop>(call.kernel.work) || is_bag(call);
    int round = 0;
    for (const auto [block, offset, is_written] : call.arguments) {
      if (block >= 0 && !(is_written && writes_part)) round = std::max(round, ready[block]);
    }
    for (const auto [block, offset, is_written] : call.arguments) {
      if (is_written) ready[block] = std::max(ready[block], round + 1);
    }
    rounds.push_back(round);
  }
  return rounds;
}

bool join(Draft::Call& into, const Draft::Call& call) {
  auto* bags = std::get_if<kernel::Bags>(&into.kernel.work);
  const auto* more = std::get_if<kernel::Bags>(&call.kernel.work);
  auto* loop = std::get_if<kernel::Loop>(&into.kernel.work);
  const auto* other = std::get_if<kernel::Loop>(&call.kernel.work);
  if (bags != nullptr && more != nullptr && bags->bags.size() < most_bags) {
    bags->bags.push_back(more->bags[0]);
  } else if (loop != nullptr && other != nullptr && loop->extents == other->extents &&
             loop->reduced + other->reduced == 0 && count_of(loop->extents) <= largest_loop &&
             loop->body.size() + other->body.size() <= most_instructions &&
             into.arguments.size() + call.arguments.size() <= most_arguments) {
    const auto first = static_cast<int>(loop->body.size());
    for (kernel::Instruction instruction : other->body) {
      for (int& operand : instruction.in) operand += operand < 0 ? 0 : first;
      if (instruction.argument >= 0) instruction.argument += std::ssize(into.arguments);
      loop->body.push_back(std::move(instruction));
    }
  } else {
    return false;
  }
  into.arguments.insert(into.arguments.end(), call.arguments.begin(), call.arguments.end());
  for (const std::int32_t origin : call.origins) {
    if (std::ranges::count(into.origins, origin) == 0) into.origins.push_back(origin);
  }
  return true;
}

}  // namespace

void fuse_siblings(Draft& draft) {
  const std::vector<int> rounds = find_rounds(draft);
  std::vector<std::size_t> order(draft.calls.size());
  std::iota(order.begin(), order.end(), 0);
  // Running everything as early as it can keeps more alive, so it is done only where it pays.
  if (std::ranges::count_if(draft.calls, is_bag) > 1) {
    std::ranges::stable_sort(order, {}, [&](std::size_t call) { return rounds[call]; });
  }

  std::vector<Draft::Call> calls;
  std::size_t round_begin = 0;
  int round = -1;
  for (const std::size_t index : order) {
    if (std::exchange(round, rounds[index]) != rounds[index]) round_begin = calls.size();
    const auto near = std::span(calls).last(std::min<std::size_t>(calls.size() - round_begin, 16));
    const auto joins = [&](Draft::Call& into) { return join(into, draft.calls[index]); };
    if (std::ranges::none_of(near, joins)) calls.push_back(std::move(draft.calls[index]));
  }
  draft.calls = std::move(calls);
}

}  // namespace roost::graph
