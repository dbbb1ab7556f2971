// What lets one header serve both the host compiler and nvcc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#ifdef __CUDACC__
#define ROOST_PORTABLE __host__ __device__ inline
#else
#define ROOST_PORTABLE inline
#endif

namespace roost {

inline constexpr float infinity = std::numeric_limits<float>::infinity();

template <class T>
ROOST_PORTABLE constexpr T ceil_div(T value, std::size_t step) {
  return static_cast<T>((value + step - 1) / step);
}

template <class T>
ROOST_PORTABLE constexpr T round_up(T value, std::size_t step) {
  return static_cast<T>(ceil_div(value, step) * step);
}

/// SplitMix64's finaliser. Which shard holds a row depends on it, so it never changes.
ROOST_PORTABLE constexpr std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace roost
