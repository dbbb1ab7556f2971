// Turns a condition into tests on cells.
#pragma once

#include <span>
#include <vector>

#include "device/filter.hpp"
#include "roost/request.hpp"
#include "store/string_column.hpp"

namespace roost {

/// A `Filter` before it goes to the device.
struct FilterProgram {
  std::vector<FilterOp> ops;
  std::vector<std::uint64_t> words;
};

/// `strings` has an element for each column of `spec`. Throws `invalid`.
FilterProgram compile_filter(const Condition& condition, const TableSpec& spec,
                             std::span<const StringColumn> strings);

}  // namespace roost
