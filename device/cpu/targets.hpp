// The instruction sets that the kernels of graphs are compiled for. It comes before Highway.
#pragma once

// On x86 that leaves AVX-512, AVX2 and the baseline. Others would add little but time to compile.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX3 - 1) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
