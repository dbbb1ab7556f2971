// Writes a stage's maths as a loop over channels and neighbours, and moves its tile along a line.
#include "device/cpu/chain/body.hpp"

#include <algorithm>

#include "device/portable.hpp"

namespace roost::cpu::chain {
namespace {

using kernel::Instruction;
using Code = Instruction::Code;
using enum Chain::Axis;

constexpr Index tile_elements = 4096;

}  // namespace

std::optional<Epilogue> as_epilogue(const Chain& chain, std::size_t stage) {
  const std::vector<Instruction>& body = chain.stages[stage].body;
  if (chain.stages[stage].window != Chain::Stage::Window::conv || body.empty()) return std::nullopt;
  const Instruction* value = &body.back();
  const auto second_operand = [&](kernel::Op op, Code code) {
    const bool matches = value->code == Code::map && value->op == op &&
                         value->dtype == DType::float32 && body[value->in[1]].code == code;
    return matches ? &body[value->in[1]] : nullptr;
  };
  Epilogue epilogue;
  if (const Instruction* floor = second_operand(kernel::Op::max, Code::constant)) {
    if (floor->number != 0) return std::nullopt;
    epilogue.rectifies = true;
    value = &body[value->in[0]];
  }
  if (const Instruction* bias = second_operand(kernel::Op::add, Code::load)) {
    const Index step = chain.stages[stage].extents[channel_axis] > 1 ? 1 : 0;
    if (bias->strides != kernel::Strides{0, step, 0, 0}) return std::nullopt;
    epilogue.bias = bias;
    value = &body[value->in[0]];
  }
  const bool is_window = reads_stage(*value) && value->number == static_cast<Index>(stage);
  return is_window ? std::optional(epilogue) : std::nullopt;
}

Body::Body(const Chain& chain, std::size_t stage, std::span<const Ring> rings)
    : channels_(rings[stage].channels) {
  kernel::Loop loop{.body = chain.stages[stage].body};
  if (loop.body.back().code != Code::store) {
    loop.body.push_back({.code = Code::store,
                         .in = {static_cast<int>(loop.body.size() - 1), -1, -1},
                         .number = static_cast<Index>(stage)});
  }
  const Chain::Axis along = chain.is_line() ? row_axis : column_axis;
  for (Instruction& access : loop.body) {
    if (access.code != Code::load && access.code != Code::store) continue;
    accesses_.push_back(access);
    access.strides = access.argument == Instruction::none
                         ? kernel::Strides{rings[access.number].channel_pitch, 1}
                         : kernel::Strides{access.strides[channel_axis], access.strides[along]};
    const Index size = size_of(access.dtype);
    steps_.push_back({access.strides[0] * size, access.strides[1] * size});
    access.argument = static_cast<int>(accesses_.size() - 1);
    access.number = 0;
  }
  const Index height = std::min(channels_, block);
  const Index width = round_up(tile_elements / height, block);
  // With more than a tile along both axes, the steps take tiles of any smaller size too.
  loop.extents = {2 * height, 2 * width};
  program_ = plan_tile(loop, {1, 0, width, height});
  jumps_.resize(program_.streams.size());
}

std::size_t Body::scratch_bytes() const {
  return program_.scratch_bytes + program_.streams.size() * sizeof(std::uintptr_t);
}

void Body::run(const kernel::Strip& strip, Line line, std::span<const Ring> rings,
               Arguments arguments, std::byte* scratch) const {
  const auto address = [&](const Instruction& access) {
    if (access.argument == Instruction::none) {
      return reinterpret_cast<std::uintptr_t>(rings[access.number].at(line.row, line.column));
    }
    return address_of(access, arguments, strip, channels_, line);
  };
  Frame frame{reinterpret_cast<std::uintptr_t*>(scratch + program_.scratch_bytes), jumps_.data()};
  const Tiling& tile = program_.tiling;
  for (Index channel = 0; channel < channels_; channel += tile.height) {
    for (Index first = 0; first < line.count; first += tile.width) {
      for (std::size_t i = 0; i < program_.streams.size(); ++i) {
        const int origin = program_.streams[i].origin;
        frame.bases[i] = origin < 0 ? program_.start_of(program_.streams[i], {}, scratch)
                                    : address(accesses_[origin]) + channel * steps_[origin][0] +
                                          first * steps_[origin][1];
      }
      frame.resize(std::min(tile.height, channels_ - channel),
                   std::min(tile.width, line.count - first));
      for (const Steps& steps : program_.lists) {
        for (const Step& step : steps) step.function(step, frame);
      }
    }
  }
}

}  // namespace roost::cpu::chain
