// Compiles the CPU's vector loops once for each instruction set.
#include "device/cpu/kernels.hpp"

#include <fp16.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "device/scoring.hpp"

// AVX3_DL is the target with VNNI. Its successors add nothing that these loops use.
#define HWY_WANT_AVX3_DL
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | (HWY_AVX3_DL - 1) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {
namespace {

// Each part uses those before it.
// clang-format off
#include "device/cpu/lanes.inl"
#include "device/cpu/pack.inl"
#include "device/cpu/scan.inl"
#include "device/cpu/score.inl"
// clang-format on

std::uint64_t in_range(const Cell* cells, Cell low, Cell span) {
  const hn::CappedTag<Cell, 8> tag;
  std::uint64_t outside = 0;
  for (std::size_t i = 0; i < 64; i += hn::Lanes(tag)) {
    const auto offset = hn::Sub(hn::LoadU(tag, cells + i), hn::Set(tag, low));
    outside |= mask_bits(tag, hn::Gt(offset, hn::Set(tag, span))) << i;
  }
  return ~outside;
}

}  // namespace

void fill_kernels(Kernels* kernels) {
  *kernels = {HWY_TARGET == HWY_AVX3_DL ? "AVX-512 VNNI"
              : HWY_TARGET == HWY_AVX3  ? "AVX-512"
                                        : hwy::TargetName(HWY_TARGET),
              pack_row,
              pack_query,
              scan,
              score,
              in_range};
}

}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace roost::cpu {

HWY_EXPORT(fill_kernels);

Kernels best_kernels() {
  Kernels kernels{};
  HWY_DYNAMIC_DISPATCH(fill_kernels)(&kernels);
  return kernels;
}

}  // namespace roost::cpu
#endif
