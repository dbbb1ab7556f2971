// Reads options that have a syntax of their own, such as --where and --rows.
#pragma once

#include "cli/commands.hpp"

namespace roost::cli {

/// Throws `conflict` if the object is not a table.
const TableSpec& table_spec(const ObjectInfo& info);

/// The type of a column, or of "id". Throws `invalid`, listing the columns, for any other name.
DType column_type(const TableSpec& spec, std::string_view column);

/// The two sides of the first "=". `option` and `form`, such as "NAME=FILE", are for the error.
std::pair<std::string, std::string> parse_pair(std::string_view option, std::string_view form,
                                               const std::string& text);

Slice parse_slice(std::string_view text);

Selection read_selection(const TableSpec& spec, const SelectionArgs& args);

}  // namespace roost::cli
