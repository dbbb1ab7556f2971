// The pieces of a rolled chain of windows. A block takes a strip, band by band and stage by stage,
// and a thread takes some rows of one column, whose windows then share their loads.
#pragma once

#include "device/cuda/kernels/common.cuh"

namespace roost::scalar::gpu {

/// No place is further from 0.
constexpr int farthest = 1 << 30;

struct Span {
  int begin = farthest, end = -farthest;

  ROOST_SCALAR void widen(Span more) {
    begin = more.begin < begin ? more.begin : begin;
    end = more.end > end ? more.end : end;
  }
  /// What a ring that holds all up to `held_until` lacks of it.
  ROOST_SCALAR Span lacking(int& held_until) const {
    const Span rest{begin < held_until ? held_until : begin, end};
    held_until = end;
    return rest;
  }
};

/// Piece `index` of an axis.
ROOST_SCALAR Span piece(int index, int size, int extent) {
  return {index * size, min(index * size + size, extent)};
}

/// As `kernel::Track`.
template <int Size, int Stride, int Dilation, int Before, int Repeat>
struct Track {
  static constexpr int size = Size, stride = Stride, dilation = Dilation;

  static ROOST_SCALAR int place(int output) {
    const int at = output * Stride - Before;
    return (at < 0 ? at - Repeat + 1 : at) / Repeat;
  }
  static ROOST_SCALAR Span reads(Span outputs) {
    return {place(outputs.begin), place(outputs.end - 1) + (Size - 1) * Dilation + 1};
  }
};

/// A thread's share of a stage: rows from `row` on, with a bit for each that is to be computed, and
/// for each of those that is not padding.
struct Cell {
  int channel, row, column;
  unsigned wanted, real;

  ROOST_SCALAR bool is_real(int k) const { return (real >> k & 1) != 0; }
};

template <int Rows>
ROOST_SCALAR unsigned first_rows(int count) {
  return (1U << min(max(count, 0), Rows)) - 1;
}

/// Neighbouring threads take neighbouring columns or, if `IsLine`, rows; or else channels.
template <int Channels, int Lanes, int Rows, bool IsLine, bool ByChannel, class Body>
ROOST_SCALAR void for_each_cell(Span rows, Span columns, int height, int width, Body body) {
  constexpr int layer = IsLine ? Lanes : Rows;
  constexpr int64 cells = int64(Channels) * Lanes;
  const int layers = (rows.end - rows.begin + layer - 1) / layer;
  for (unsigned i = threadIdx.x; i < layers * cells; i += blockDim.x) {
    const int lane = ByChannel ? i / Channels % Lanes : i % Lanes;
    Cell cell{int(ByChannel ? i % Channels : i / Lanes % Channels),
              rows.begin + int(i / unsigned(cells)) * layer + (IsLine ? lane : 0),
              columns.begin + (IsLine ? 0 : lane)};
    if (cell.row >= rows.end || cell.column >= columns.end) continue;
    cell.wanted = first_rows<Rows>(rows.end - cell.row);
    cell.real = cell.wanted & first_rows<Rows>(height - cell.row) & ~first_rows<Rows>(-cell.row);
    if (unsigned(cell.column) >= unsigned(width)) cell.real = 0;
    body(cell);
  }
}

/// Where the rings are, if shared memory cannot hold them. Threads meet through it, so unlike
/// other pointers it must not be declared to have no alias.
struct Spill {
  float* floats;
};

/// [channels, Rows, Columns], in which row `y` takes the place of row `y - Rows`.
template <int Rows, int Columns>
struct Ring {
  /// Odd, so that the channels of one place lie in different banks.
  static constexpr int channel_pitch = Rows * Columns | 1;

  /// One place, from which fewer than `Rows` rows may be counted down.
  struct Cursor {
    float* floats;
    int offset, until_wrap;

    ROOST_SCALAR float& operator()(int down, int across = 0) const {
      const int first = down < until_wrap ? offset : offset - Rows * Columns;
      return floats[first + down * Columns + across];
    }
  };

  ROOST_SCALAR Cursor at(int channel, int row, int column) const {
    constexpr unsigned turns = (unsigned(farthest) + Rows - 1) / Rows * Rows;
    const int slot = int((unsigned(row) + turns) % Rows);
    return {floats, channel * channel_pitch + slot * Columns + column - left, Rows - slot};
  }
  ROOST_SCALAR Cursor at(const Cell& cell) const { return at(cell.channel, cell.row, cell.column); }

  template <int Count>
  ROOST_SCALAR void put(const Cell& cell, const float (&values)[Count], float fill) const {
    const Cursor to = at(cell);
    if (cell.real == first_rows<Count>(Count)) {
      EACH(k, Count) to(k) = values[k];
    } else {
      EACH(k, Count) if ((cell.wanted >> k & 1) != 0) to(k) = cell.is_real(k) ? values[k] : fill;
    }
  }

  float* floats;
  int left;  ///< The column that each row begins with.
};

/// With `from`'s channels counted from `first`.
template <class Down, class Across, class From, int Count>
ROOST_SCALAR void copy(float (&values)[Count], const From& from, int first, const Cell& cell) {
  EACH(k, Count) {
    // Rows that are not wanted may lie beyond `farthest`.
    const int row = (cell.wanted >> k & 1) != 0 ? cell.row + k : cell.row;
    values[k] = from.at(cell.channel - first, Down::place(row), Across::place(cell.column))(0);
  }
}

/// Small windows are unrolled.
template <class Down, class Across>
constexpr bool is_small = Down::size* Across::size <= 64;

#define EACH_TAP(i, Along) \
  _Pragma("unroll (is_small<Down, Across> ? 64 : 1)") for (int i = 0; i < Along::size; ++i)

template <class Fold>
ROOST_SCALAR float combine(float a, float b) {
#if __CUDA_ARCH__ >= 800
  // One instruction instead of three.
  if constexpr (is_same<Fold, Fold_max<float>>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  return Fold::apply(a, b);
}

/// Each row is folded first, so that the compiler can share it between the windows that have it.
template <class Fold, class Down, class Across, class From, int Count>
ROOST_SCALAR void pool(float (&values)[Count], const From& from, const Cell& cell) {
  const auto inputs = from.at(cell.channel, Down::place(cell.row), Across::place(cell.column));
  EACH_TAP(y, Down) EACH(k, Count) {
    float row = 0;
    EACH_TAP(x, Across) {
      const float input = inputs(k * Down::stride + y * Down::dilation, x * Across::dilation);
      row = x == 0 ? input : combine<Fold>(row, input);
    }
    values[k] = y == 0 ? row : combine<Fold>(values[k], row);
  }
}

/// A group has so many `Channels` and `Filters`. `weights` are those of the cell's filter.
template <class Down, class Across, int Channels, int Filters, class From, int Count>
ROOST_SCALAR void convolve(float (&values)[Count], const From& from, const Cell& cell,
                           const float* weights, int64 by_channel, int64 by_row, int64 by_column) {
  EACH(k, Count) values[k] = 0;
  auto inputs =
      from.at(cell.channel / Filters * Channels, Down::place(cell.row), Across::place(cell.column));
  for (int channel = 0; channel < Channels; ++channel, inputs.offset += From::channel_pitch) {
    EACH_TAP(y, Down) EACH_TAP(x, Across) {
      const float weight = weights[channel * by_channel + y * by_row + x * by_column];
      EACH(k, Count) {
        const float input = inputs(k * Down::stride + y * Down::dilation, x * Across::dilation);
        values[k] = fused(input, weight, values[k]);
      }
    }
  }
}

}  // namespace roost::scalar::gpu
