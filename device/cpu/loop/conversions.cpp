// The steps that convert between types.
#include "device/cpu/loop/steps.hpp"
#include "device/cpu/stored_types.hpp"
#include "device/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/loop/conversions.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {
namespace {

#include "device/cpu/loop/map.inl"

#define ROOST_CONVERSION(Name, name)        \
  template <class S>                        \
  struct Name {                             \
    template <class T>                      \
    static HWY_INLINE auto apply(T value) { \
      return scalar::name<S>(value);        \
    }                                       \
  };
ROOST_CONVERSION(Cast, cast)
ROOST_CONVERSION(Widen, widen)
ROOST_CONVERSION(Narrow, narrow)
ROOST_CONVERSION(Wrap, wrap)
#undef ROOST_CONVERSION

Step::Function find_cast(DType type, DType stored) {
  return visit_computed(type, [stored]<class T>(T) {
    return visit_stored(stored, []<class S>(S) -> Step::Function { return map<Cast<S>, T>; });
  });
}

Step::Function find_widen(DType stored) {
  return visit_stored(stored, []<class S>(S) -> Step::Function { return map<Widen<S>, S>; });
}

template <template <class> class Conversion>
Step::Function from_computed(DType stored) {
  return visit_stored(
      stored, []<class S>(S) -> Step::Function { return map<Conversion<S>, scalar::Compute<S>>; });
}

Step::Function find_narrow(DType stored) {
  return from_computed<Narrow>(stored);
}

Step::Function find_wrap(DType stored) {
  return from_computed<Wrap>(stored);
}

}  // namespace
}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace roost::cpu {

HWY_EXPORT(find_cast);
HWY_EXPORT(find_widen);
HWY_EXPORT(find_narrow);
HWY_EXPORT(find_wrap);

Step::Function cast_step(DType type, DType stored) {
  return HWY_DYNAMIC_DISPATCH(find_cast)(type, stored);
}

Step::Function widen_step(DType stored) {
  return HWY_DYNAMIC_DISPATCH(find_widen)(stored);
}

Step::Function narrow_step(DType stored) {
  return HWY_DYNAMIC_DISPATCH(find_narrow)(stored);
}

Step::Function wrap_step(DType stored) {
  return HWY_DYNAMIC_DISPATCH(find_wrap)(stored);
}

}  // namespace roost::cpu
#endif
