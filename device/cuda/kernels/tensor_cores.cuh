// A warp's product of 16 by 8 and 8 by 8 elements, with one layout for every type.
//
// Lane `x + 4 y` holds columns `2 x` and `2 x + 1` of rows `y` and `y + 8` of `a` and of the sums,
// and rows `2 x` and `2 x + 1` of column `y` of `b`.
#pragma once

#include "device/cuda/kernels/common.cuh"

namespace roost::scalar::gpu {

template <class S>
ROOST_SCALAR uint32 joined(Pack<S, 2> pair) {
  return uint32(pair.at[0]) | uint32(pair.at[1]) << 16;
}

ROOST_SCALAR uint32 to_tf32(float x) {
  uint32 bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
}

template <class S>
ROOST_SCALAR void multiply_add(float (&sums)[4], const Pack<S, 2> (&a)[2], Pack<S, 2> b) {
  if constexpr (is_same<S, Half>) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(joined(a[0])), "r"(joined(a[1])), "r"(joined(b)));
  } else if constexpr (is_same<S, Brain>) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32"
        " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(joined(a[0])), "r"(joined(a[1])), "r"(joined(b)));
  } else {
    // This one takes terms x and x + 4 from a lane. Both sides renumber them alike.
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(to_tf32(a[0].at[0])), "r"(to_tf32(a[1].at[0])), "r"(to_tf32(a[0].at[1])),
          "r"(to_tf32(a[1].at[1])), "r"(to_tf32(b.at[0])), "r"(to_tf32(b.at[1])));
  }
}

}  // namespace roost::scalar::gpu
