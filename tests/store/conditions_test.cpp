// Conditions on every type of column, against the same comparisons in plain C++.
#include <cmath>
#include <limits>

#include "tests/support/devices.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {
namespace {

constexpr std::int64_t least = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();

template <class T>
bool holds(Operator op, const T& left, const T& right) {
  switch (op) {
    case Operator::less: return left < right;
    case Operator::less_equal: return left <= right;
    case Operator::greater: return left > right;
    case Operator::greater_equal: return left >= right;
    case Operator::equal: return left == right;
    default: return left != right;
  }
}

Table table_of(const Client& db, DType dtype, const Column& column, std::int64_t rows) {
  Table table = db.create_table(std::string(to_string(dtype)), {1, Metric::l2, {{"c", dtype}}});
  table.upsert(id_range(0, rows), make_vectors(Data::grid, rows, 1, 1), {column});
  return table;
}

Ids matching(const Table& table, Condition where) {
  return as_vector(table.distances(Tensor(), {.where = std::move(where)}).ids);
}

template <class T>
void check_comparisons(const Table& table, const std::vector<T>& values, const Scalar& scalar,
                       const T& other) {
  for (int op = 0; op < static_cast<int>(Operator::both); ++op) {
    Ids expected;
    for (std::int64_t id = 0; id < std::ssize(values); ++id) {
      if (holds(static_cast<Operator>(op), values[id], other)) expected.push_back(id);
    }
    BOOST_TEST_INFO(table.name() << ", operator " << op << ", " << other);
    BOOST_TEST(matching(table, table["c"].compare(static_cast<Operator>(op), scalar)) == expected);
  }
}

template <class T>
void check_numbers(const Client& db, DType dtype, const std::vector<T>& values) {
  const Table table = table_of(db, dtype, {"c", values}, std::ssize(values));
  const Rows rows = table.get(id_range(0, std::ssize(values)));
  BOOST_CHECK(same_bytes(std::get<Tensor>(rows["c"].values), Tensor(values).as(dtype)));
  const std::vector<long double> exact(values.begin(), values.end());
  const auto check = [&](auto number) {
    check_comparisons<long double>(table, exact, number, number);
  };
  for (const std::int64_t number : {least, -1L, 0L, 1L, 255L, 256L}) check(number);
  for (const double number : {-HUGE_VAL, -1e300, -0.5, -0.0, 0.5, 0x1p63, 0x1p64, std::nan("")}) {
    check(number);
  }
  if constexpr (std::is_integral_v<T>) {
    for (const T number : values) check(number);
  }
  check(true);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(conditions)

ON_EVERY_DEVICE(numbers_compare_by_value_whatever_their_types) {
  const Client db = open_on(device);
  check_numbers(db, DType::boolean, Ids{0, 1});
  check_numbers(db, DType::int8, Ids{-128, -1, 0, 1, 127});
  check_numbers(db, DType::uint8, Ids{0, 1, 255});
  check_numbers(db, DType::int64, Ids{least, least + 1, -1, 0, most - 1, most});
  check_numbers(db, DType::uint64, std::vector<std::uint64_t>{0, most, most + 1UL, ~0UL - 1, ~0UL});
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    check_numbers(
        db, dtype,
        std::vector{-HUGE_VAL, -1.0, -0.5, -0.0, 0.0, 0.5, 256.0, HUGE_VAL, std::nan("")});
  }
}

ON_EVERY_DEVICE(a_float_column_equals_the_number_that_was_stored) {
  const Table table = table_of(open_on(device), DType::float32, {"c", std::vector{0.1, 0.2}}, 2);
  BOOST_TEST(matching(table, table["c"] == 0.1) == Ids{0});
  BOOST_TEST(matching(table, table["c"].is_in({0.2, 0})) == Ids{1});
  BOOST_TEST(matching(table, table["c"] > 0.1) == Ids{1});
}

ON_EVERY_DEVICE(strings_compare_by_code_point) {
  const Strings values{"", "a", "ab", "b", "a", "é", std::string("a\0z", 3), "Z"};
  const Table table = table_of(open_on(device), DType::string, {"c", values}, 8);
  for (const std::string other : {"", "a", "aa", "é", "zz"}) {
    check_comparisons(table, values, other, other);
  }
  BOOST_TEST(matching(table, table["c"].is_in({"b", "a", "?"})) == (Ids{1, 3, 4}));
  BOOST_TEST(matching(table, ~table["c"].is_in({})).size() == 8U);
  BOOST_TEST(std::get<Strings>(table.get(id_range(0, 8))["c"].values) == values);
}

ON_EVERY_DEVICE(long_conditions_work_and_malformed_ones_are_invalid) {
  const Table table = table_of(open_on(device), DType::int32, {"c", id_range(0, 300)}, 300);
  Condition chain = table["c"] == 0;
  for (int value = 2; value < 4000; value += 2) chain = (table["c"] == value) | std::move(chain);
  BOOST_TEST(matching(table, chain).size() == 150U);

  const auto nested = [](std::size_t depth) {
    Condition condition{std::vector<Term>(depth, {Operator::less, "c", 0})};
    condition.terms[0].value = 7;
    condition.terms.resize(2 * depth - 1, {Operator::either});
    return condition;
  };
  BOOST_TEST(matching(table, nested(64)).size() == 7U);
  CHECK_FAILS(matching(table, nested(65)), invalid, "limit of 64");
  CHECK_FAILS(matching(table, table["c"].is_in(std::vector<Scalar>(32'769, 1))), invalid,
              "limit is 65536");
  BOOST_TEST(matching(table, table["c"].is_in({299, 7.5, -1, 7, 0, 7})) == (Ids{0, 7, 299}));
  BOOST_TEST(matching(table, ~table["c"].is_in({0.5, 1.5})).size() == 300U);
  CHECK_FAILS(matching(table, {}), invalid, "leaves 0 results");
  CHECK_FAILS(matching(table, ~Condition{}), invalid, "lacks an operand");
  CHECK_FAILS(table.remove_where(table["c"] == "7"), invalid, "compared with a string");
  CHECK_FAILS(table.remove_where(table["d"] == 7), invalid, R"(no column "d")");
  BOOST_TEST(table.size() == 300);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
