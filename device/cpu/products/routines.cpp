// Compiles the vector loops of products once for each instruction set.
#include "device/cpu/products/routines.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

// The successors of AVX3 add nothing that these loops use.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | (HWY_AVX3 - 1) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/products/routines.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::products::HWY_NAMESPACE {
namespace {

// Each part uses those before it.
// clang-format off
#include "device/cpu/lanes.inl"
#include "device/cpu/products/rows.inl"
#include "device/cpu/products/tiles.inl"
#include "device/cpu/products/doubles.inl"
#include "device/cpu/products/windows.inl"
// clang-format on

}  // namespace

void fill_routines(Routines* routines) {
  *routines = {lanes,  panel,         multiply, dot,          copy,
               finish, finish_narrow, stencil,  soften,       normalise,
               spread, spread_taps,   collect,  double_lanes, multiply_doubles};
}

}  // namespace roost::cpu::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace roost::cpu::products {

HWY_EXPORT(fill_routines);

Routines best_routines() {
  Routines routines{};
  HWY_DYNAMIC_DISPATCH(fill_routines)(&routines);
  return routines;
}

View Routines::pack(View from, Index rows, Index columns, float* to) const {
  const Index width = round_up(columns, lanes);
  // Whatever lay in the spare lanes might be subnormal, and so slow.
  if (width != columns) std::fill_n(to, rows * width, 0.0F);
  copy(from, rows, columns, to, width);
  return {to, width, 1};
}

}  // namespace roost::cpu::products
#endif
