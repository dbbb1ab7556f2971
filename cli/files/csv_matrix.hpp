// Finds the columns of a CSV file that hold vectors, and reads them as a matrix.
#pragma once

#include "cli/files/csv_form.hpp"
#include "cli/files/csv_records.hpp"
#include "cli/files/csv_values.hpp"

namespace roost::cli {

using Columns = std::vector<std::size_t>;

/// Whether its cells are like "[0.1, 0.2]".
bool holds_lists(const CsvForm& form, std::size_t column);

/// The only column of lists, else the only series such as v0, v1, v2, in its order. Else none.
Columns find_vector_columns(const CsvForm& form);

class MatrixReader {
 public:
  /// `names` are those of all of the file's columns, and `lines` grows as its rows are read.
  MatrixReader(std::string path, const Strings& names, const CsvForm& form, Columns columns,
               const Wanted& wanted, const CsvOptions& options,
               std::shared_ptr<const TextList> lines);

  [[nodiscard]] const Columns& columns() const { return columns_; }
  void add(const Record& record);
  Array finish();

 private:
  void add_value(const Record& record, std::size_t column, std::string_view text);
  void add_list(const Record& record);
  void flush();

  std::string path_;
  const Strings& names_;
  Columns columns_;
  bool is_list_;
  DType dtype_;
  ValueReader values_;
  std::shared_ptr<const TextList> lines_;
  std::shared_ptr<ScratchFile> file_ = std::make_shared<ScratchFile>();
  std::size_t width_;
  std::size_t written_ = 0;
};

}  // namespace roost::cli
