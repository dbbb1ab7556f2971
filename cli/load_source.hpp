// The files of one `roost load`, whose rows line up.
#pragma once

#include <map>

#include "cli/commands.hpp"
#include "cli/files/files.hpp"

namespace roost::cli {

class LoadSource {
 public:
  /// `table` is the one that exists. Its columns' types say how text is read.
  LoadSource(const LoadArgs& args, std::optional<TableSpec> table);

  [[nodiscard]] std::int64_t rows() const { return vectors_.shape()[0]; }
  [[nodiscard]] bool has_ids() const { return !ids_.empty(); }
  /// Empty unless the vectors are columns of a text file.
  [[nodiscard]] const Strings& vector_names() const { return vector_names_; }

  /// The table that these files imply.
  [[nodiscard]] TableSpec spec() const;
  void check_fits(const TableSpec& spec) const;

  /// The batch that starts at row `first`, checked and in the table's types. Without ids in the
  /// files, row 0 has `first_id`.
  [[nodiscard]] Upsert read(const std::string& table, const TableSpec& spec, std::int64_t first,
                            std::int64_t first_id) const;

 private:
  void read_types(const Strings& pairs);
  void add_own(const LoadArgs& args);
  void add_rest(Container& file, const Strings& skipped);
  void add_column(const std::string& name, Array values);
  [[nodiscard]] std::optional<std::string> column_name(const Container& file,
                                                       const std::string& name) const;
  [[nodiscard]] std::optional<DType> type_of(const std::string& column) const;
  Array checked_list(Array list);
  [[nodiscard]] Tensor read_ids(std::int64_t first, std::int64_t count,
                                std::int64_t first_id) const;

  std::optional<TableSpec> table_;
  Files files_;
  Array vectors_;
  Strings vector_names_;
  Strings unknown_;         ///< Columns of the files that the table lacks.
  std::vector<Array> ids_;  ///< From each file that has them; they must agree.
  std::map<std::string, Array> columns_;
  std::map<std::string, DType> types_;  ///< By `name_key`.
  std::size_t row_bytes_ = sizeof(std::int64_t);
};

}  // namespace roost::cli
