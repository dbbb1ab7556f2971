// Writes out the reductions of small windows, so that their maps pair up and carry no totals.
#include "device/cpu/loop/windows.hpp"

#include <algorithm>

namespace roost::cpu {
namespace {

using kernel::Instruction;
using kernel::Loop;
using Code = Instruction::Code;

constexpr std::int64_t points_limit = 32;

bool slides(const Loop& loop, const Instruction& instruction) {
  return !instruction.strides.empty() &&
         std::any_of(instruction.strides.end() - loop.reduced, instruction.strides.end(),
                     [](std::int64_t stride) { return stride != 0; });
}

bool only_reduces_windows(const Loop& loop) {
  return std::ranges::all_of(loop.body, [&](const Instruction& instruction) {
    if (slides(loop, instruction)) {
      return instruction.code == Code::load && instruction.in[0] == Instruction::none;
    }
    return std::ranges::all_of(instruction.in, [&](int in) {
      return in == Instruction::none ||
             slides(loop, loop.body[in]) == (instruction.code == Code::reduce);
    });
  });
}

}  // namespace

std::optional<Loop> unroll_windows(const Loop& loop) {
  const std::size_t rank = loop.extents.size() - loop.reduced;
  std::int64_t points = 1;
  for (std::size_t axis = rank; axis < loop.extents.size(); ++axis) points *= loop.extents[axis];
  if (points == 1 || points > points_limit || !only_reduces_windows(loop)) return std::nullopt;

  Loop unrolled{Shape(loop.extents.begin(), loop.extents.begin() + rank)};
  const auto add = [&](Instruction instruction) {
    if (!instruction.strides.empty()) instruction.strides.resize(rank);
    unrolled.body.push_back(std::move(instruction));
    return static_cast<int>(unrolled.body.size()) - 1;
  };
  const auto add_load = [&](Instruction load, std::int64_t point) {
    for (std::size_t axis = loop.extents.size(); axis-- > rank; point /= loop.extents[axis]) {
      load.number += point % loop.extents[axis] * load.strides[axis];
    }
    return add(std::move(load));
  };
  std::vector<int> renamed(loop.body.size());
  for (std::size_t i = 0; i < loop.body.size(); ++i) {
    Instruction instruction = loop.body[i];
    if (instruction.code == Code::reduce) {
      const Instruction& load = loop.body[instruction.in[0]];
      renamed[i] = add_load(load, 0);
      for (std::int64_t point = 1; point < points; ++point) {
        const int next = add_load(load, point);
        renamed[i] =
            add({Code::map, load.dtype, instruction.op, {renamed[i], next, Instruction::none}});
      }
    } else if (!slides(loop, instruction)) {
      for (int& in : instruction.in) {
        if (in != Instruction::none) in = renamed[in];
      }
      renamed[i] = add(std::move(instruction));
    }
  }
  return unrolled;
}

}  // namespace roost::cpu
