// The kernels that a graph is compiled to, described without reference to a back end.
//
// A kernel is launched with one pointer for each of its arguments, in the order given here. No
// extent is zero, strides count elements, and what a kernel writes overlaps nothing that it reads.
// A pointer is only as aligned as its type, unless `Kernel::alignments` promises more.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "device/scalar_ops.hpp"
#include "roost/tensor.hpp"

namespace roost::kernel {

using Strides = std::vector<std::int64_t>;

/// One step of a `Loop`, whose result is named by its place in the body.
struct Instruction {
  enum class Code : std::uint8_t {
    constant,  ///< `number`, which holds the bits of a value of `dtype`.
    index,     ///< int64: `number` + the loop's indices times `strides`.
    load,      ///< From `argument` at indices times `strides`, plus the int64 `in[0]` if any.
    map,       ///< `op` of `in`.
    cast,      ///< `in[0]` as `dtype`.
    guard,     ///< `in[0]` if the bool `in[1]` holds. Else 0, and a `Fault` at site `number`.
    reduce,    ///< `in[0]` folded with `op` (add, mul, min or max) over the reduced axes.
    store,     ///< `in[0]` to `argument` at indices times `strides`.
  };
  static constexpr int none = -1;

  Code code = Code::constant;
  DType dtype = DType::float32;  ///< Of the result, or of what is stored.
  Op op = Op::add;
  std::array<int, 3> in{none, none, none};
  int argument = none;
  Strides strides;  ///< One for each axis of the loop. They may be zero or negative.
  std::int64_t number = 0;

  bool operator==(const Instruction&) const = default;
};

/// A fused group: its body runs at every point of `extents`.
///
/// A row is one point of the leading axes, with all points of the last `reduced` ones. Instructions
/// may combine a row's `reduce` with its elements, and reduce those again, as softmax does. A store
/// has stride 0 only along the reduced axes, and then its value is the same along them.
///
/// Integers wrap. float16 and bfloat16 are computed and summed as float32, and rounded by `cast`
/// and `store`. A bool that is loaded is true unless it is 0. A cast to an integer truncates; out
/// of range its value is unspecified, but it does not trap.
struct Loop {
  Shape extents;  ///< No axis is 1, and neighbours that could be one axis are. May have no axes.
  std::size_t reduced = 0;
  std::vector<Instruction> body;
};

struct Operand {
  DType dtype = DType::float32;
  Shape shape;
  Strides strides;
};

enum class Activation : std::uint8_t { none, relu, gelu, gelu_tanh };

/// out = activation(product + bias + residual). Both have the type of `out`, which is that of the
/// operands or float32. `bias` is dense along the last axis; `residual` is laid out like `out`.
/// Their arguments are always there, and null if absent.
struct Epilogue {
  bool has_bias = false;
  bool has_residual = false;
  Activation activation = Activation::none;
};

/// [batch..., m, k] times [batch..., k, n]. Arguments: a, b, out, bias, residual.
///
/// In `a` and `b` one of the last two axes has stride 1 and the other at least that one's extent;
/// batch axes, of which there are at most two, have any stride from 0 up. `out` is dense.
struct Matmul {
  Operand a, b, out;
  Epilogue epilogue;
  /// Whether a packed `b` would be kept for later launches. If so, `b` has no batch strides.
  bool b_is_stored = false;
  bool allow_tf32 = false;
};

/// How a window slides along one axis.
struct Slide {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;  ///< Padding, 0 or more.
  std::int64_t after = 0;

  bool operator==(const Slide&) const = default;
  [[nodiscard]] std::int64_t reach() const { return (size - 1) * dilation + 1; }
};

/// In one to three dimensions, with channels last and all dense. Arguments as for `Matmul`.
struct Conv {
  Operand x;    ///< [batch, space..., channels]
  Operand w;    ///< [filters, window..., channels / groups]
  Operand out;  ///< [batch, space..., filters]
  std::vector<Slide> slides;
  std::int64_t groups = 1;
  Epilogue epilogue;
  bool w_is_stored = false;
  bool allow_tf32 = false;
};

/// softmax(q kᵀ scale + bias) v. Arguments: q, k, v, out, bias (or null).
///
/// All have one type. The last axis of each but `bias` has stride 1; other strides are 0 or more.
struct Attention {
  Operand q;                    ///< [batch, heads, m, d]
  Operand k;                    ///< [batch, heads, n, d]
  Operand v;                    ///< [batch, heads, n, e]
  Operand out;                  ///< [batch, heads, m, e]
  std::optional<Operand> bias;  ///< [batch, heads, m, n]
  float scale = 1;
  /// A row of the softmax that is NaN, as a wholly masked one is, counts as zeros.
  bool nan_is_zero = false;
  bool allow_tf32 = false;
};

/// How the entries of a row of a `Bag` are combined.
struct Pooling {
  /// What the sum is divided by: nothing, the sum of the weights, or the root of the sum of their
  /// squares. Where that is 0, so is the result.
  enum class Mode : std::uint8_t { sum, mean, sqrtn };
  Mode mode = Mode::sum;
  /// Leaves out entries with a negative id and, in a mean or sqrtn, with a weight not above 0.
  bool prunes = false;
};

/// out[r] = the sum of weights[e] * table[ids[e]] for e from offsets[r] up to offsets[r + 1].
struct Bag {
  /// Offsets (rising, checked), ids and columns are int64. Null weights are ones. The last three
  /// are null unless the weights are a sparse tensor of their own: then a row that has other
  /// offsets or columns there is a `Fault` at `site + 1`, and its result is unspecified.
  enum Argument { offsets, ids, weights, table, out, columns, own_offsets, own_columns, arguments };

  DType dtype = DType::float32;  ///< float32 or float64, of weights, table and out.
  std::int64_t rows = 0;
  std::int64_t entries = 0;     ///< At most this many, in all rows.
  std::int64_t table_rows = 0;  ///< An id outside them is skipped, and is a `Fault` at `site`.
  std::int64_t width = 0;       ///< Of a row of the table, which is dense.
  std::int64_t out_stride = 0;
  std::int64_t site = 0;
  Pooling pooling;
};

/// Independent bags, whose arguments follow each other.
struct Bags {
  std::vector<Bag> bags;
};

/// The running add or mul along the middle of dense [outer, length, inner]. Arguments: in, out.
struct Scan {
  DType dtype = DType::float32;  ///< float32, float64, int32 or int64
  Op op = Op::add;
  std::int64_t outer = 0, length = 0, inner = 0;
};

/// The places of the first `keep` of each row of dense [rows, length], in a stable order in which
/// NaN is greatest and the zeros are equal. Arguments: in, out (int64 [rows, keep]).
struct Sort {
  DType dtype = DType::float32;  ///< float32, float64, int32, int64 or uint64
  std::int64_t rows = 0, length = 0, keep = 0;
  bool descending = false;
};

/// Row `places[i]` of dense [rows, width] takes, or is combined by `op` with, row `i` of `updates`,
/// in the order of `i`. Arguments: places (int64 [count], in range), updates, out (read too).
struct Scatter {
  DType dtype = DType::float32;  ///< With an `op`, one that `Sort` takes.
  std::optional<Op> op;          ///< add, mul, min or max
  std::int64_t count = 0, rows = 0, width = 0;
};

struct Chain;

/// A chain of windows; see device/chain.hpp.
struct Rolling {
  std::shared_ptr<const Chain> chain;
};

struct Kernel {
  std::variant<Loop, Matmul, Conv, Attention, Bags, Scan, Sort, Scatter, Rolling> work;
  /// For each argument, a power of two up to 256 that its address is a multiple of.
  std::vector<std::size_t> alignments;
};

/// A check that failed in a kernel, which went on without reaching outside any buffer.
struct Fault {
  std::int64_t site = 0;
  std::int64_t value = 0;  ///< What was guarded, if it is an integer.
};

}  // namespace roost::kernel
