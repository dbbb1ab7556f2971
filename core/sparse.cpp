// Builds and checks sparse tensors, and orders their entries by row.
#include "core/sparse.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/convert.hpp"
#include "core/fail.hpp"
#include "roost/limits.hpp"

namespace roost {
namespace {

using Integers = std::span<const std::int64_t>;

// An empty list has whatever type its maker's library chose.
Tensor as_int64(const Tensor& tensor, std::string_view what) {
  if (tensor.size() > 0 && (is_float(tensor.dtype()) || tensor.dtype() == DType::boolean)) {
    invalid("the {} of a sparse tensor must be integers, not {}", what, to_string(tensor.dtype()));
  }
  return convert(tensor, DType::int64,
                 [&](std::size_t at) { return fmt::format("element {} of the {}", at, what); });
}

Tensor as_list(const Tensor& tensor, std::string_view what) {
  if (tensor.shape().size() == 1) return as_int64(tensor, what);
  invalid("the {} of a sparse tensor must be a list, not of shape {}", what,
          to_string(tensor.shape()));
}

// The dense size may overflow, since a hashed feature can be of any width. The rows may not.
std::int64_t count_rows(const Shape& shape) {
  if (shape.empty() || shape.size() > Limits::tensor_rank) {
    invalid("a sparse tensor has {} axes, but must have 1 to {}", shape.size(),
            Limits::tensor_rank);
  }
  if (std::ranges::min(shape) < 0) invalid("shape {} has a negative axis", to_string(shape));
  return static_cast<std::int64_t>(byte_size(DType::int64, {shape.begin(), shape.end() - 1}) /
                                   sizeof(std::int64_t));
}

// Returns the indices as int64.
Tensor checked_indices(const Sparse& sparse) {
  count_rows(sparse.shape);
  const std::size_t rank = sparse.shape.size();
  const Shape& entries = sparse.values.shape();
  if (entries.size() != 1) {
    invalid("the values of a sparse tensor must be a list, not of shape {}", to_string(entries));
  }
  if (const Shape needed{entries[0], std::ssize(sparse.shape)}; sparse.indices.shape() != needed) {
    invalid("the indices of a sparse tensor have shape {}, but {} values in {} axes need {}",
            to_string(sparse.indices.shape()), entries[0], rank, to_string(needed));
  }
  Tensor indices = as_int64(sparse.indices, "indices");
  const Integers all = indices.values<std::int64_t>();
  for (std::size_t at = 0; at < all.size(); at += rank) {
    for (std::size_t axis = 0; axis < rank; ++axis) {
      if (all[at + axis] >= 0 && all[at + axis] < sparse.shape[axis]) continue;
      invalid("entry {} of a sparse tensor has the index [{}], which is outside its shape {}",
              at / rank, fmt::join(all.subspan(at, rank), ", "), to_string(sparse.shape));
    }
  }
  return indices;
}

// Without the end, a last row that is empty could not be told from no row.
void check_offsets(Integers offsets, std::size_t ids) {
  if (offsets.empty() || offsets.back() != static_cast<std::int64_t>(ids)) {
    invalid(
        "the offsets must end with the number of ids, {}, so that there is one more than there "
        "are rows; append it to offsets that give only the start of each row, or in Python pass "
        "include_last_offset=False",
        ids);
  }
  if (offsets[0] != 0) invalid("the offsets start at {}, but must start at 0", offsets[0]);
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end()) {
    invalid("offset {} is {}, which is less than the one before it, {}", fall - offsets.begin(),
            *fall, *(fall - 1));
  }
}

Tensor zeros(DType dtype, std::int64_t count) {
  Tensor tensor(dtype, {count});
  std::fill_n(tensor.data(), tensor.bytes(), std::byte{});
  return tensor;
}

}  // namespace

Sparse Sparse::from_offsets(const Tensor& ids, const Tensor& offsets, std::int64_t width,
                            const std::optional<Tensor>& weights) {
  const Tensor columns = as_list(ids, "ids");
  const Tensor bounds = as_list(offsets, "offsets");
  const Integers column = columns.values<std::int64_t>();
  const Integers bound = bounds.values<std::int64_t>();
  check_offsets(bound, columns.size());
  if (weights && weights->shape() != columns.shape()) {
    invalid("there are {} ids, but the weights have shape {}", columns.size(),
            to_string(weights->shape()));
  }
  Sparse sparse{Tensor(DType::int64, {std::ssize(column), 2}),
                weights ? *weights : Tensor(std::vector<float>(column.size(), 1)),
                {std::ssize(bound) - 1, width}};
  auto out = sparse.indices.values<std::int64_t>().begin();
  for (std::int64_t row = 0; row < sparse.shape[0]; ++row) {
    for (std::int64_t at = bound[row]; at < bound[row + 1]; ++at) {
      *out++ = row;
      *out++ = column[at];
    }
  }
  check_sparse(sparse);
  return sparse;
}

void check_sparse(const Sparse& sparse) {
  checked_indices(sparse);
}

SparseRows to_rows(const Sparse& sparse, std::int64_t rows, std::int64_t capacity) {
  const Tensor indices = checked_indices(sparse);
  const Integers all = indices.values<std::int64_t>();
  const std::size_t rank = sparse.shape.size();
  const auto entries = static_cast<std::int64_t>(sparse.values.size());
  const auto row_of = [&](std::int64_t entry) {
    std::int64_t row = 0;
    for (std::size_t axis = 0; axis + 1 < rank; ++axis) {
      row = row * sparse.shape[axis] + all[entry * rank + axis];
    }
    return row;
  };
  rows = std::max(rows, count_rows(sparse.shape));
  capacity = std::max(capacity, entries);
  SparseRows result{zeros(DType::int64, rows + 1), zeros(DType::int64, capacity),
                    zeros(sparse.values.dtype(), capacity)};

  // Each offset begins as the end of its row, which is then filled backwards.
  const auto offsets = result.offsets.values<std::int64_t>();
  for (std::int64_t entry = 0; entry < entries; ++entry) ++offsets[row_of(entry)];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  const auto columns = result.columns.values<std::int64_t>();
  visit_dtype(sparse.values.dtype(), [&]<class T>(T) {
    for (std::int64_t entry = entries - 1; entry >= 0; --entry) {
      const std::int64_t slot = --offsets[row_of(entry)];
      columns[slot] = all[(entry + 1) * rank - 1];
      std::copy_n(sparse.values.data() + entry * sizeof(T), sizeof(T),
                  result.values.data() + slot * sizeof(T));
    }
  });
  return result;
}

}  // namespace roost
