// The list of scalar operations. device/scalar.hpp has a function of the same name for each.
#pragma once

#include <cstdint>
#include <string_view>

// X(name, operands, types). Operands share one type, which is also the result's, except that the
// comparisons give a bool and `select` takes one first.
//
// `round` goes to the even neighbour. `min` and `max` give NaN if either operand is. For integers
// `div` truncates and `rem` has the dividend's sign, both give 0 for a divisor of 0 and neither
// traps; `pow` to a negative power truncates; a shift past the width moves every bit out.
// clang-format off
#define ROOST_SCALAR_OPS(X)                                                                  \
  X(add, 2, numbers) X(sub, 2, numbers) X(mul, 2, numbers) X(div, 2, numbers)                \
  X(rem, 2, numbers) X(pow, 2, numbers) X(min, 2, all) X(max, 2, all)                        \
  X(bit_and, 2, bits) X(bit_or, 2, bits) X(bit_xor, 2, bits)                                 \
  X(shift_left, 2, bits) X(shift_right, 2, bits)                                             \
  X(equal, 2, all) X(less, 2, all) X(less_equal, 2, all) X(select, 3, all)                   \
  X(neg, 1, numbers) X(abs, 1, numbers)                                                      \
  X(floor, 1, floats) X(ceil, 1, floats) X(round, 1, floats) X(sqrt, 1, floats)              \
  X(exp, 1, floats) X(expm1, 1, floats) X(log, 1, floats) X(log1p, 1, floats)                \
  X(tanh, 1, floats) X(sigmoid, 1, floats) X(erf, 1, floats)                                 \
  X(gelu, 1, floats) X(gelu_tanh, 1, floats)                                                 \
  X(sin, 1, floats) X(cos, 1, floats) X(tan, 1, floats)                                      \
  X(asin, 1, floats) X(acos, 1, floats) X(atan, 1, floats)                                   \
  X(sinh, 1, floats) X(cosh, 1, floats) X(asinh, 1, floats) X(acosh, 1, floats)              \
  X(atanh, 1, floats)
// clang-format on

namespace roost::kernel {

enum class Op : std::uint8_t {
#define ROOST_NAME(name, operands, types) name,
  ROOST_SCALAR_OPS(ROOST_NAME)
#undef ROOST_NAME
};

/// `numbers` are all but bool; `bits` are bool and the integers.
enum class Types : std::uint8_t { all, numbers, floats, bits };

struct OpInfo {
  std::string_view name;
  int operands;
  Types types;
};

inline constexpr OpInfo op_infos[] = {  // NOLINT(modernize-avoid-c-arrays): the list sizes it
#define ROOST_INFO(name, operands, types) {#name, operands, Types::types},
    ROOST_SCALAR_OPS(ROOST_INFO)
#undef ROOST_INFO
};

constexpr const OpInfo& info(Op op) {
  return op_infos[static_cast<int>(op)];
}

constexpr bool is_comparison(Op op) {
  return op == Op::equal || op == Op::less || op == Op::less_equal;
}

}  // namespace roost::kernel
