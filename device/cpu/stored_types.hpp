// The types of device/scalar.hpp that belong to each `DType`.
#pragma once

#include <limits>
#include <stdexcept>

#include "device/scalar.hpp"
#include "device/scalar_ops.hpp"
#include "roost/dtype.hpp"

namespace roost::cpu {

constexpr DType compute_type(DType stored) {
  switch (stored) {
    case DType::uint32:
    case DType::int64: return DType::int64;
    case DType::float16:
    case DType::bfloat16:
    case DType::float32: return DType::float32;
    case DType::uint64:
    case DType::float64: return stored;
    default: return DType::int32;
  }
}

/// Calls `visitor` with a value of a compute type.
template <class Visitor>
auto visit_computed(DType type, Visitor visitor) {
  switch (type) {
    case DType::int32: return visitor(scalar::int32{});
    case DType::int64: return visitor(scalar::int64{});
    case DType::uint64: return visitor(scalar::uint64{});
    case DType::float32: return visitor(float{});
    case DType::float64: return visitor(double{});
    default: throw std::logic_error("a kernel has a type that it cannot compute with");
  }
}

template <class Visitor>
auto visit_stored(DType stored, Visitor visitor) {
  switch (stored) {
    case DType::boolean: return visitor(scalar::Boolean{});
    case DType::int8: return visitor(scalar::int8{});
    case DType::int16: return visitor(scalar::int16{});
    case DType::uint8: return visitor(scalar::uint8{});
    case DType::uint16: return visitor(scalar::uint16{});
    case DType::uint32: return visitor(scalar::uint32{});
    case DType::float16: return visitor(scalar::Half{});
    case DType::bfloat16: return visitor(scalar::Brain{});
    default: return visit_computed(stored, visitor);
  }
}

/// One of the operations that values are folded with.
template <kernel::Op Which>
struct Fold {
  static constexpr kernel::Op op = Which;

  template <class T>
  static ROOST_SCALAR T apply(T a, T b) {
    if constexpr (op == kernel::Op::add) return scalar::add(a, b);
    if constexpr (op == kernel::Op::mul) return scalar::mul(a, b);
    return op == kernel::Op::min ? scalar::min(a, b) : scalar::max(a, b);
  }

  template <class T>
  static constexpr T identity() {
    using Limits = std::numeric_limits<T>;
    if constexpr (op == kernel::Op::add) return -T(0);
    if constexpr (op == kernel::Op::mul) return 1;
    if constexpr (op == kernel::Op::min) {
      return Limits::has_infinity ? Limits::infinity() : Limits::max();
    }
    return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  }
};

template <class Visitor>
auto visit_fold(kernel::Op op, Visitor visitor) {
  switch (op) {
    case kernel::Op::add: return visitor(Fold<kernel::Op::add>());
    case kernel::Op::mul: return visitor(Fold<kernel::Op::mul>());
    case kernel::Op::min: return visitor(Fold<kernel::Op::min>());
    case kernel::Op::max: return visitor(Fold<kernel::Op::max>());
    default: throw std::logic_error("a kernel folds with an operation that is not associative");
  }
}

}  // namespace roost::cpu
