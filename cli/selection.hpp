// Turns --ids, --where and --rows into a selection of rows.
#pragma once

#include "cli/commands.hpp"

namespace roost::cli {

/// Throws `conflict` if the object is not a table.
const TableSpec& table_spec(const ObjectInfo& info);

/// The type of a column, or of "id". Throws `invalid`, listing the columns, for any other name.
DType column_type(const TableSpec& spec, std::string_view column);

Slice parse_slice(std::string_view text);

Selection read_selection(const TableSpec& spec, const SelectionArgs& args);

}  // namespace roost::cli
