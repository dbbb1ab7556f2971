// A chain of window operators as one kernel, which keeps each intermediate in a ring of rows.
#pragma once

#include <span>

#include "device/kernel.hpp"

namespace roost::kernel {

/// Places along an axis, from `begin` up to `end`.
struct Span {
  std::int64_t begin = 0, end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  /// The part that lies in an axis of `extent`. If none does, its size is not positive.
  [[nodiscard]] Span within(std::int64_t extent) const {
    return {begin < 0 ? 0 : begin, end < extent ? end : extent};
  }
};

/// Along one axis, tap `t` of output `i` reads (i stride + t dilation - before) / repeat, rounded
/// down. A negative `before` crops. With a `repeat`, `size` and `stride` are 1.
struct Track {
  std::int64_t size = 1, stride = 1, dilation = 1, before = 0, repeat = 1;

  bool operator==(const Track&) const = default;
  [[nodiscard]] std::int64_t place(std::int64_t output, std::int64_t tap = 0) const {
    const std::int64_t at = output * stride + tap * dilation - before;
    return repeat == 1 ? at : (at < 0 ? at - repeat + 1 : at) / repeat;
  }
  [[nodiscard]] Span reads(Span outputs) const {
    return {place(outputs.begin), place(outputs.end - 1, size - 1) + 1};
  }
};

/// Every tensor is [images, channels, rows, columns], and has a stride for each if it is an
/// argument. The result is the last argument. The chain rolls along the rows.
struct Chain {
  enum Axis : std::uint8_t { image_axis, channel_axis, row_axis, column_axis };
  using Extents = std::array<std::int64_t, 4>;

  /// A float32 tensor: a window over earlier stages, and then elementwise maths.
  struct Stage {
    enum class Window : std::uint8_t {
      none,
      copy,  ///< Of one tap. The channels of its sources follow each other.
      pool,  ///< Folds the taps with `op`: add, min or max.
      conv,
    };

    Extents extents{};
    /// What windows find outside its extents.
    float fill = 0;

    Window window = Window::none;
    std::vector<int> sources;
    Track down, across;
    Op op = Op::add;
    std::int64_t groups = 1;
    /// A load of float32 [filters, channels / groups, rows, columns].
    Instruction weights;

    /// Constants, loads, maps and casts, as in a `Loop`. A load without an argument reads the stage
    /// `number`, or its window if that is this one. The last instruction is the stage's value, and
    /// in the last stage a store. Without any, the window is the value.
    std::vector<Instruction> body;

    /// For `explain`: the step of the program that it is the result of, or -1 for a copy.
    std::int32_t origin = -1;

    [[nodiscard]] const Track& track(Axis axis) const { return axis == row_axis ? down : across; }
  };

  std::vector<Stage> stages;
  /// The rows of the result that are computed together. With 0 the back end chooses.
  std::int64_t band = 0;
  /// For each axis, that of the graph's own result. It may be -1 if the extent is 1.
  std::array<int, 4> axes{};
  std::size_t rank = 0;  ///< Of that result.

  [[nodiscard]] const Extents& extents() const { return stages.back().extents; }

  /// What each stage must hold, padding included, for `wanted` of the last along rows or columns.
  void find_needs(Axis axis, Span wanted, std::span<Span> needs) const;
  [[nodiscard]] std::vector<Span> needs(Axis axis, Span wanted) const;
  /// After so many outputs the needs have all moved on by whole places.
  [[nodiscard]] std::int64_t period(Axis axis) const;
  /// Whether it has only one column to compute, so that its rows are what lies side by side.
  [[nodiscard]] bool is_line() const;
  /// Whether back ends take it: all places fit 31 bits, and the padding is in proportion.
  [[nodiscard]] bool is_bounded() const;
  /// Exchanges rows and columns.
  void turn();
};

inline bool reads_stage(const Instruction& instruction) {
  return instruction.code == Instruction::Code::load && instruction.argument == Instruction::none;
}

}  // namespace roost::kernel
