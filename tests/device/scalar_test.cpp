// The polynomials and conversions of device/scalar.hpp, against long double maths.
#include "device/scalar.hpp"

#include <boost/test/unit_test.hpp>
#include <cfenv>
#include <cmath>

#include "tests/support/kernel_reference.hpp"

namespace roost::test {
namespace {

using kernel::Op;

/// The greatest error, in units in the last place, over floats of all sizes from `lowest` up.
double worst_ulps(Op op, float (*function)(float), float lowest = -INFINITY) {
  Number worst = 0;
  for (std::uint64_t bits = 0; bits >> 32 == 0; bits += 40'009) {
    const float x = scalar::float_of(bits);
    if (!(x >= lowest)) continue;
    const Number exact = apply(op, DType::float32, x);
    const float found = function(x);
    if (found == static_cast<float>(exact) || (std::isnan(found) && std::isnan(exact))) continue;
    const Number error =
        std::abs(found - exact) / std::ldexp(1.0L, std::max(std::ilogb(exact), -126) - 23);
    worst = std::max(worst, std::isnan(error) ? INFINITY : error);
  }
  return static_cast<double>(worst);
}

/// Counts the wrong conversions of each value, and of those near halfway to the next.
template <class Half>
int wrong_conversions(DType dtype) {
  int wrong = 0;
  for (std::uint32_t bits = 0; bits < 0xffff; ++bits) {
    const std::array<std::uint16_t, 2> pair{static_cast<std::uint16_t>(bits),
                                            static_cast<std::uint16_t>(bits + 1)};
    const auto value = static_cast<double>(read_number(dtype, pair.data(), 0));
    const float widened = scalar::widen(Half{pair[0]});
    wrong += std::isnan(value) ? !std::isnan(scalar::cast<Half>(widened)) : widened != value;
    const auto halfway = static_cast<double>(value + read_number(dtype, pair.data(), 1)) / 2;
    if (!std::isfinite(halfway)) continue;
    wrong += scalar::narrow<Half>(widened) != Half{pair[0]};
    wrong += scalar::narrow<Half>(static_cast<float>(halfway)) != Half{pair[bits % 2]};
    wrong += scalar::cast<Half>(halfway * (1 - 1e-12)) != widened;
    wrong += scalar::cast<Half>(halfway * (1 + 1e-12)) != scalar::widen(Half{pair[1]});
  }
  return wrong;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(scalar_maths)

BOOST_AUTO_TEST_CASE(polynomials_are_accurate) {
  BOOST_TEST(worst_ulps(Op::exp, scalar::exp) < 1.1);
  BOOST_TEST(worst_ulps(Op::log, scalar::log) < 1.1);
  BOOST_TEST(worst_ulps(Op::erf, scalar::erf) < 1.1);
  BOOST_TEST(worst_ulps(Op::tanh, scalar::tanh) < 2.5);
  BOOST_TEST(worst_ulps(Op::sigmoid, scalar::sigmoid) < 2.5);
  BOOST_TEST(worst_ulps(Op::gelu, scalar::gelu, -13) < 5);
  // Further down, the rounding of the cubic is magnified, though the results are tiny.
  BOOST_TEST(worst_ulps(Op::gelu_tanh, scalar::gelu_tanh, -1.5) < 5);
  BOOST_TEST(worst_ulps(Op::gelu_tanh, scalar::gelu_tanh, -9) < 200);
}

BOOST_AUTO_TEST_CASE(a_masked_score_gives_zero_without_underflow) {
  for (const float masked : {-105.0F, -1e4F, -1e9F, -3.4e38F, -INFINITY}) {
    std::feclearexcept(FE_UNDERFLOW);
    BOOST_TEST(scalar::exp(masked) == 0);
    BOOST_TEST(std::fetestexcept(FE_UNDERFLOW) == 0);
  }
}

BOOST_AUTO_TEST_CASE(halves_round_to_the_nearest_and_ties_to_even) {
  BOOST_TEST(wrong_conversions<scalar::Half>(DType::float16) == 0);
  BOOST_TEST(wrong_conversions<scalar::Brain>(DType::bfloat16) == 0);
}

BOOST_AUTO_TEST_CASE(casts_to_integers_reach_the_ends_of_their_range) {
  BOOST_TEST(scalar::cast<scalar::int32>(-2147483648.9) == INT32_MIN);
  BOOST_TEST(scalar::cast<scalar::uint32>(4294967295.9) == UINT32_MAX);
  BOOST_TEST(scalar::cast<scalar::int64>(-0x1p63F) == INT64_MIN);
  BOOST_TEST(scalar::cast<scalar::uint64>(0x1.8p63) == 3ULL << 62);
  BOOST_TEST(scalar::cast<scalar::int32>(NAN) == 0);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
