// Shapes, conversions and names.
#include <cmath>
#include <limits>

#include "core/expendable.hpp"
#include "core/text.hpp"
#include "roost/tensor.hpp"
#include "tests/support/errors.hpp"

namespace roost::test {

BOOST_AUTO_TEST_SUITE(core)

BOOST_AUTO_TEST_CASE(impossible_shapes_are_invalid_and_huge_ones_exhausted) {
  CHECK_FAILS(Tensor(DType::float32, {-1, 4}), invalid, "[-1, 4]");
  CHECK_FAILS(Tensor(DType::float32, {1LL << 32, 1LL << 32}), invalid, "overflows");
  CHECK_FAILS(Tensor(DType::float32, {0, 1LL << 32, 1LL << 32}), invalid, "overflows");
  CHECK_FAILS(Tensor(DType::float32, Shape(33, 1)), invalid, "33 axes");
  CHECK_FAILS(Tensor(DType::float32, {1LL << 45}), exhausted, "bytes");
  CHECK_FAILS(Tensor(DType::string, {1}), invalid, "string");
  CHECK_FAILS(Tensor(std::vector<float>(5), {2, 3}), invalid, "[2, 3]");
}

BOOST_AUTO_TEST_CASE(conversion_refuses_values_that_the_type_cannot_hold) {
  CHECK_FAILS(Tensor({1, 128}).as(DType::int8), invalid, "element 1 has the value 128");
  CHECK_FAILS(Tensor({-1}).as(DType::uint64), invalid, "-1");
  CHECK_FAILS(Tensor({2}).as(DType::boolean), invalid, "bool");
  CHECK_FAILS(Tensor(std::vector{1.5}).as(DType::int32), invalid, "1.5");
  CHECK_FAILS(Tensor(std::vector{0x1p63}).as(DType::int64), invalid, "int64");
  CHECK_FAILS(Tensor(std::vector{std::nan("")}).as(DType::int64), invalid, "nan");
  CHECK_FAILS(Tensor(std::vector{65520.0F}).as(DType::float16), invalid, "65520");
  CHECK_FAILS(Tensor(std::vector{1e300}).as(DType::float16), invalid, "float16");
  CHECK_FAILS(Tensor(std::vector{1e300}).as(DType::float32), invalid, "float32");
  BOOST_TEST(Tensor(std::vector{-0x1p63}).as(DType::int64).values<std::int64_t>()[0] ==
             std::numeric_limits<std::int64_t>::min());
}

BOOST_AUTO_TEST_CASE(halves_are_rounded_once_and_keep_infinity) {
  const auto through = [](DType dtype, double value) {
    return Tensor(std::vector{value}).as(dtype).as(DType::float64).values<double>()[0];
  };
  BOOST_TEST(through(DType::float16, 1 + 0x1p-11) == 1);
  BOOST_TEST(through(DType::float16, 1 + 0x1p-11 + 0x1p-40) == 1 + 0x1p-10);
  BOOST_TEST(through(DType::bfloat16, 1 + 0x1p-8 + 0x1p-40) == 1 + 0x1p-7);
  BOOST_TEST(through(DType::float16, 65519) == 65504);
  BOOST_TEST(through(DType::float16, -HUGE_VAL) == -HUGE_VAL);
  BOOST_TEST(std::isnan(through(DType::bfloat16, std::nan(""))));
}

BOOST_AUTO_TEST_CASE(bad_names_are_shown_escaped) {
  CHECK_FAILS(check_name("object", ""), invalid, "empty");
  CHECK_FAILS(check_name("object", "a\nb"), invalid, R"("a\nb")");
  CHECK_FAILS(check_name("object", "\xff"), invalid, "UTF-8");
  CHECK_FAILS(check_name("object", std::string(1025, 'x')), invalid, "1025 bytes");
  BOOST_CHECK_NO_THROW(check_name("object", "models/größe v2"));
}

BOOST_AUTO_TEST_CASE(only_the_last_copy_of_private_memory_is_expendable) {
  constexpr std::size_t count = 100'000;
  BOOST_TEST(!is_expendable(Tensor(std::vector<std::uint8_t>(count))));
  const Tensor tensor = as_private(std::vector<std::uint8_t>(count, 7));
  BOOST_TEST(is_expendable(tensor));
  {
    const Tensor other = tensor.reshape({10, 10'000});
    BOOST_TEST(!is_expendable(other));
  }
  discard_front(tensor, count / 2);
  BOOST_TEST(std::ranges::count(tensor.values<std::uint8_t>().last(count / 2), 7) == 50'000);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
