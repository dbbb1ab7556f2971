// A step for each scalar operation and compute type.
#include "device/cpu/loop/steps.hpp"
#include "device/cpu/loop/vector_libm.hpp"
#include "device/cpu/stored_types.hpp"
#include "device/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/loop/maps.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {
namespace {

#include "device/cpu/loop/exp.inl"
#include "device/cpu/loop/map.inl"

#define ROOST_FUNCTION(name, operands, types) \
  struct name##_function {                    \
    template <class... T>                     \
    static HWY_INLINE auto apply(T... in) {   \
      return scalar::name(in...);             \
    }                                         \
  };
ROOST_SCALAR_OPS(ROOST_FUNCTION)
#undef ROOST_FUNCTION

template <class Function, int Operands, kernel::Types Types, class T>
Step::Function instance() {
  if constexpr (Types == (scalar::is_float<T> ? kernel::Types::bits : kernel::Types::floats)) {
    throw std::logic_error("a loop applies an operation to a type that it does not take");
  } else if constexpr (Operands == 1) {
    return map<Function, T>;
  } else if constexpr (Operands == 2) {
    return map<Function, T, T>;
  } else {
    return map<Function, scalar::int32, T, T>;
  }
}

Step::Function find_map(kernel::Op op, DType type) {
  if (op == kernel::Op::exp && type == DType::float32) return map<Exp, float>;
  return visit_computed(type, [op]<class T>(T) {
#define ROOST_INSTANCE(name, operands, types) \
  instance<name##_function, operands, kernel::Types::types, T>,
    static constexpr std::array instances{ROOST_SCALAR_OPS(ROOST_INSTANCE)};
#undef ROOST_INSTANCE
    return instances[static_cast<int>(op)]();
  });
}

}  // namespace
}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace roost::cpu {

HWY_EXPORT(find_map);

Step::Function map_step(kernel::Op op, DType type) {
  return HWY_DYNAMIC_DISPATCH(find_map)(op, type);
}

}  // namespace roost::cpu
#endif
