// Finds from a CSV file's first rows how it is laid out.
#pragma once

#include "cli/files/csv_numbers.hpp"
#include "cli/files/csv_options.hpp"
#include "roost/reply.hpp"

namespace roost::cli {

struct CsvForm {
  char separator = ',';
  bool has_header = false;
  /// One for each column; empty where the file gives none.
  Strings names;
  /// Of the header or, without one, of the values.
  std::int64_t first_line = 1;
  /// The first rows of values, trimmed, each with a cell for each column.
  std::vector<Strings> sample;
  NumberStyle style;
};

/// Throws `invalid`, naming the option that settles it, where the file can be read in two ways.
CsvForm find_form(const std::string& path, const CsvOptions& options);

}  // namespace roost::cli
