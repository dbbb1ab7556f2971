// Steps that do two operations at once, since loads and stores are most of what each costs.
#include "device/cpu/loop/steps.hpp"
#include "device/cpu/stored_types.hpp"
#include "device/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/loop/pairs.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {
namespace {

#include "device/cpu/loop/exp.inl"
#include "device/cpu/loop/map.inl"

using kernel::Op;

template <bool Swaps>
struct Subtract {
  static HWY_INLINE float apply(float a, float b) { return Swaps ? b - a : a - b; }
};

template <class First, class Second>
struct Pair {
  static HWY_INLINE float apply(float a, float b, float c) {
    return Second::apply(First::apply(a, b), c);
  }

  /// In one loop the compiler would merge the choices of two maxima into branches.
  static HWY_INLINE void apply_to_block(float* out, const float* a, const float* b,
                                        const float* c) {
    std::array<float, block> first;
    map_block<First>(first.data(), a, b);
    map_block<Second>(out, first.data(), c);
  }
};

template <class Visitor>
Step::Function visit_cheap(Op op, Visitor visitor) {
  switch (op) {
    case Op::add: return visitor(Fold<Op::add>());
    case Op::sub: return visitor(Subtract<false>());
    case Op::mul: return visitor(Fold<Op::mul>());
    case Op::min: return visitor(Fold<Op::min>());
    case Op::max: return visitor(Fold<Op::max>());
    default: return nullptr;
  }
}

Step::Function find_pair(Op first, Op second, bool swaps) {
  if (first == Op::sub && second == Op::exp) return map<Exp, float, float>;
  return visit_cheap(first, [=]<class First>(First) {
    const auto pair = []<class Second>(Second) -> Step::Function {
      return map<Pair<First, Second>, float, float, float>;
    };
    return second == Op::sub && swaps ? pair(Subtract<true>()) : visit_cheap(second, pair);
  });
}

}  // namespace
}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace roost::cpu {

HWY_EXPORT(find_pair);

Step::Function pair_step(kernel::Op first, kernel::Op second, bool swaps) {
  return HWY_DYNAMIC_DISPATCH(find_pair)(first, second, swaps);
}

}  // namespace roost::cpu
#endif
