// Tells g++ of the vector forms in glibc's libmvec, which <math.h> declares only for -ffast-math.
#pragma once

#if defined(__x86_64__) && !defined(__clang__)
#define ROOST_VECTOR(type, name) \
  extern "C" __attribute__((simd("notinbranch"))) type name(type) noexcept;
#define ROOST_VECTORS(name) ROOST_VECTOR(float, name##f) ROOST_VECTOR(double, name)
// clang-format off
ROOST_VECTOR(double, exp) ROOST_VECTOR(double, log) ROOST_VECTOR(double, tanh)
ROOST_VECTOR(double, erf) ROOST_VECTOR(double, erfc)
ROOST_VECTORS(expm1) ROOST_VECTORS(log1p) ROOST_VECTORS(sin) ROOST_VECTORS(cos) ROOST_VECTORS(tan)
ROOST_VECTORS(asin) ROOST_VECTORS(acos) ROOST_VECTORS(atan) ROOST_VECTORS(sinh) ROOST_VECTORS(cosh)
ROOST_VECTORS(asinh) ROOST_VECTORS(acosh) ROOST_VECTORS(atanh)
// clang-format on
#undef ROOST_VECTORS
#undef ROOST_VECTOR
#endif
