// Sparse tensors are checked, built from offsets, and ordered by row.
#include "core/sparse.hpp"

#include <random>

#include "tests/support/errors.hpp"

namespace roost::test {
namespace {

template <class T = std::int64_t>
std::vector<T> list(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(sparse)

BOOST_AUTO_TEST_CASE(rows_hold_their_entries_in_the_order_given) {
  std::mt19937 random(5);
  for (int entries = 0; entries < 40; ++entries) {
    std::vector<std::int16_t> indices;
    std::vector<double> values;
    for (int entry = 0; entry < entries; ++entry) {
      for (const int extent : {2, 3, 4})
        indices.push_back(static_cast<std::int16_t>(random() % extent));
      values.push_back(entry + 1);
    }
    Shape offsets{0};
    Shape columns;
    std::vector<double> ordered;
    for (int row = 0; row < 8; ++row) {
      for (std::size_t at = 0; at < indices.size(); at += 3) {
        if (indices[at] * 3 + indices[at + 1] != row) continue;
        columns.push_back(indices[at + 2]);
        ordered.push_back(values[at / 3]);
      }
      offsets.push_back(std::ssize(columns));
    }
    columns.resize(64);
    ordered.resize(64);

    const SparseRows rows = to_rows({Tensor(indices, {entries, 3}), values, {2, 3, 4}}, 8, 64);
    BOOST_TEST(list(rows.offsets) == offsets);
    BOOST_TEST(list(rows.columns) == columns);
    BOOST_TEST(list<double>(rows.values) == ordered);
  }
}

BOOST_AUTO_TEST_CASE(parts_that_do_not_fit_together_are_named) {
  const Tensor indices(Shape{0, 1, 2, 3}, {2, 2});
  const Tensor values{5, 6};
  check_sparse({indices, values, {3, INT64_MAX}});
  CHECK_FAILS(check_sparse({indices, values, {3, 3}}), invalid,
              "entry 1 of a sparse tensor has the index [2, 3]");
  CHECK_FAILS(check_sparse({Tensor(Shape{-1}, {1, 1}), {5}, {3}}), invalid, "[-1]");
  CHECK_FAILS(check_sparse({Tensor(std::vector{UINT64_MAX}, {1, 1}), {5}, {3}}), invalid,
              "18446744073709551615");
  CHECK_FAILS(check_sparse({indices, {5}, {3, 4}}), invalid, "need [1, 2]");
  CHECK_FAILS(check_sparse({indices, values.reshape({2, 1}), {3, 4}}), invalid, "must be a list");
  CHECK_FAILS(check_sparse({indices.as(DType::float32), values, {3, 4}}), invalid, "integers");
  CHECK_FAILS(check_sparse({indices, values, {}}), invalid, "0 axes");
  CHECK_FAILS(check_sparse({indices, values, {3, -4}}), invalid, "negative");
  CHECK_FAILS(check_sparse({indices, values, {1LL << 40, 1LL << 40, 1}}), invalid, "overflows");
  CHECK_FAILS(to_rows({indices, values, {1LL << 50, 4}}, 1LL << 50, 2), exhausted, "bytes");
}

BOOST_AUTO_TEST_CASE(offsets_give_rows_that_may_be_empty) {
  const Sparse sparse = Sparse::from_offsets({7, 2, 7}, {0, 0, 2, 3, 3}, 8);
  BOOST_TEST(sparse.shape == (Shape{4, 8}));
  BOOST_TEST(list(sparse.indices) == (Shape{1, 7, 1, 2, 2, 7}));
  BOOST_TEST(list<float>(sparse.values) == std::vector<float>(3, 1));
  BOOST_TEST(Sparse::from_offsets(Tensor(), {0}, 8).shape == (Shape{0, 8}));

  CHECK_FAILS(Sparse::from_offsets({7, 2, 7}, {0, 2}, 8), invalid, "end with the number of ids, 3");
  CHECK_FAILS(Sparse::from_offsets({7}, Tensor(), 8), invalid, "end with");
  CHECK_FAILS(Sparse::from_offsets({7}, {-5, 1}, 8), invalid, "start at -5");
  CHECK_FAILS(Sparse::from_offsets({7}, {0, 9, 1}, 8), invalid, "offset 2 is 1");
  CHECK_FAILS(Sparse::from_offsets({8}, {0, 1}, 8), invalid, "[0, 8]");
  CHECK_FAILS(Sparse::from_offsets({7}, {0, 1}, 8, Tensor{1, 2}), invalid, "weights");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
