// What can be told about each value of a loop without running it.
#include "device/cuda/recipes/loop_facts.hpp"

#include <algorithm>
#include <bit>

namespace roost::cuda {
namespace {

using kernel::Instruction;
using kernel::Op;
using Code = Instruction::Code;

int zeros_of(std::int64_t number) {
  return std::countr_zero(static_cast<std::uint64_t>(number));
}

std::pair<double, int> size_and_zeros(const Instruction& map, const std::vector<Facts>& facts) {
  const int last = kernel::info(map.op).operands - 1;
  const Facts& a = facts[map.in[std::max(last - 1, 0)]];
  const Facts& b = facts[map.in[last]];
  const int zeros = std::min(a.zeros, b.zeros);
  switch (map.op) {
    case Op::add:
    case Op::sub: return {a.size + b.size, zeros};
    case Op::mul:
      return {std::max(a.size, 1.0) * std::max(b.size, 1.0), std::min(a.zeros + b.zeros, 64)};
    case Op::div: return {a.size, 0};
    case Op::rem: return {std::min(a.size, b.size), zeros};
    case Op::min:
    case Op::max:
    case Op::select:
    case Op::neg:
    case Op::abs: return {std::max(a.size, b.size), zeros};
    default: return {INFINITY, 0};
  }
}

std::pair<double, int> size_and_zeros(const kernel::Loop& loop, const Instruction& instruction,
                                      const std::vector<Facts>& facts) {
  const double number = std::abs(static_cast<double>(instruction.number));
  int zeros = zeros_of(instruction.number);
  switch (instruction.code) {
    case Code::constant: return {number, zeros};
    case Code::index:
      for (const std::int64_t stride : instruction.strides)
        zeros = std::min(zeros, zeros_of(stride));
      return {number + reach_of(loop, instruction.strides), zeros};
    case Code::guard: return {facts[instruction.in[0]].size, facts[instruction.in[0]].zeros};
    case Code::map: return size_and_zeros(instruction, facts);
    default: return {INFINITY, 0};
  }
}

}  // namespace

double reach_of(const kernel::Loop& loop, const kernel::Strides& strides) {
  double reach = 0;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    reach +=
        std::abs(static_cast<double>(strides[axis])) * static_cast<double>(loop.extents[axis] - 1);
  }
  return reach;
}

std::vector<Facts> facts_of(const kernel::Loop& loop) {
  std::vector<Facts> all;
  for (const Instruction& instruction : loop.body) {
    Facts facts;
    for (std::size_t axis = 0; axis < instruction.strides.size(); ++axis) {
      if (instruction.strides[axis] != 0) facts.axes |= std::uint64_t{1} << axis;
    }
    for (const int in : instruction.in) {
      if (in == Instruction::none) continue;
      facts.axes |= all[in].axes;
      facts.pass = std::max(facts.pass, all[in].pass);
    }
    if (instruction.code == Code::reduce) {
      facts.axes &= (std::uint64_t{1} << (loop.extents.size() - loop.reduced)) - 1;
      ++facts.pass;
    }
    if (instruction.dtype == DType::int64) {
      std::tie(facts.size, facts.zeros) = size_and_zeros(loop, instruction, all);
    }
    all.push_back(facts);
  }
  return all;
}

}  // namespace roost::cuda
