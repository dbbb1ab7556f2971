// The files of one `roost load`, whose rows line up.
#include "cli/load_source.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "cli/files/words.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "core/convert.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

auto has_key_of(std::string_view name) {
  return [key = name_key(name)](const std::string& other) { return name_key(other) == key; };
}

// A misspelt name would load what was to be left out, and so would one of the vectors' columns.
void check_skipped(const LoadArgs& args, Files& files) {
  Strings references = args.column_files;
  references.push_back(args.file);
  for (const std::string& column : args.columns) {
    references.push_back(parse_pair("--column", "NAME=FILE", column).second);
  }
  Strings names;
  for (const std::string& reference : references) {
    const Container& file = files.locate(reference).file;
    for (const std::size_t part : file.rest()) names.push_back(file.names()[part]);
  }
  for (const std::string& name : args.skipped) {
    if (std::ranges::any_of(names, has_key_of(name))) continue;
    invalid("--skip names {}, which is not a column beside the vectors; FILE:NAME chooses those",
            quote(name));
  }
}

// In "x, y, z, label1, label2" the series is not the vectors. One is trusted if its name says
// that it is, or if it far outnumbers the other columns of numbers.
bool is_doubtful(const Strings& series, std::int64_t other_numbers) {
  if (series.size() < 2 || other_numbers < 2 || std::ssize(series) >= 4 * other_numbers) {
    return false;
  }
  const std::string key = name_key(series[0]);
  return !is_one_of(key.substr(0, key.find_last_not_of("0123456789_") + 1),
                    {"", "v", "vec", "vector", "emb", "embedding", "dim"});
}

}  // namespace

LoadSource::LoadSource(const LoadArgs& args, std::optional<TableSpec> table)
    : table_(std::move(table)), files_(args.csv), vectors_(files_.vectors(args.file)) {
  if (vectors_.shape().size() != 2 || vectors_.dtype() == DType::string) {
    invalid("{} holds {} {}; vectors are numbers of shape [rows, width]", vectors_.name(),
            to_string(vectors_.dtype()), to_string(vectors_.shape()));
  }
  row_bytes_ += vectors_.shape()[1] * std::max(vectors_.item_bytes(), sizeof(float));
  check_skipped(args, files_);
  read_types(args.types);
  if (!args.ids_file.empty()) ids_.push_back(checked_list(files_.ids(args.ids_file)));
  for (const std::string& column : args.columns) {
    const auto [name, reference] = parse_pair("--column", "NAME=FILE", column);
    const Files::Part part = files_.locate(reference);
    add_column(name, part.file.list(part.name, name, {type_of(name)}));
  }

  add_own(args);
  for (const std::string& reference : args.column_files) {
    const Files::Part part = files_.locate(reference);
    if (!part.name.empty() || !(part.file.is_text() || part.file.is_archive())) {
      invalid("--columns takes a whole CSV file or archive; for {}, give --column NAME=FILE",
              quote(reference));
    }
    add_rest(part.file, args.skipped);
  }
  if (!has_ids() && !unknown_.empty()) {
    invalid(
        "the table has no column {}, and without ids every row would be added as a new one. Give "
        "--ids FILE:NAME if the ids are there, or else --skip",
        list_names(unknown_));
  }
  // The file of a single column gives no ids, but those that it has show how its rows line up.
  for (const std::string& column : has_ids() ? args.columns : Strings()) {
    Container& file = files_.locate(parse_pair("--column", "NAME=FILE", column).second).file;
    for (const std::size_t part : file.rest()) {
      const std::string& name = file.names()[part];
      if (is_id_name(name) && std::ranges::none_of(args.skipped, has_key_of(name))) {
        ids_.push_back(checked_list(file.take(part, {DType::int64, true})));
      }
    }
  }
  for (const auto& type : types_) {
    if (std::ranges::none_of(spec().columns, has_key_of(type.first), &ColumnSpec::name)) {
      invalid("--type names {}, which is not a column that is loaded", quote(type.first));
    }
  }
}

void LoadSource::read_types(const Strings& pairs) {
  for (const std::string& pair : pairs) {
    const auto [name, type] = parse_pair("--type", "NAME=TYPE", pair);
    const DType dtype = parse_dtype(type);
    if (const auto known = type_of(name); known && known != dtype) {
      fail(ErrorKind::conflict, "column {} has the type {} already", quote(name),
           to_string(*known));
    }
    types_[name_key(name)] = dtype;
  }
}

std::optional<DType> LoadSource::type_of(const std::string& column) const {
  if (table_) {
    const auto found = std::ranges::find(table_->columns, column, &ColumnSpec::name);
    if (found != table_->columns.end()) return found->dtype;
  }
  const auto found = types_.find(name_key(column));
  return found == types_.end() ? std::nullopt : std::optional(found->second);
}

// Nothing if the table exists and has no such column.
std::optional<std::string> LoadSource::column_name(const Container& file,
                                                   const std::string& name) const {
  if (!table_) return file.is_text() ? name_key(name) : name;
  auto found = std::ranges::find(table_->columns, name, &ColumnSpec::name);
  if (found == table_->columns.end()) {
    found = std::ranges::find_if(table_->columns, has_key_of(name), &ColumnSpec::name);
  }
  return found == table_->columns.end() ? std::nullopt : std::optional(found->name);
}

void LoadSource::add_own(const LoadArgs& args) {
  const auto count_numbers = [&] {
    return std::ranges::count_if(columns_, [](const auto& column) {
      return column.second.dtype() != DType::string && column.second.dtype() != DType::boolean;
    });
  };
  const Files::Part own = files_.locate(args.file);
  vector_names_ = own.file.vector_names();
  const auto before = count_numbers();
  if (own.file.is_text() || own.name.empty()) add_rest(own.file, args.skipped);
  if (table_ || !own.name.empty() || !is_doubtful(vector_names_, count_numbers() - before)) return;
  const std::string& path = own.file.path();
  invalid("{} has other numbers beside {}; say which hold the vectors, as in {} or {}", quote(path),
          list_names(vector_names_), quote(path + ":FIRST..LAST"), quote(path + ":X,Y,Z"));
}

void LoadSource::add_rest(Container& file, const Strings& skipped) {
  Strings left_out;
  for (const std::size_t part : file.rest()) {
    const std::string& name = file.names()[part];
    if (std::ranges::any_of(skipped, has_key_of(name))) continue;
    const auto column = column_name(file, name);
    if (is_id_name(name)) {
      ids_.push_back(checked_list(file.take(part, {DType::int64, true})));
    } else if (file.is_text() && name.starts_with('#') && name.size() > 1 &&
               name.find_first_not_of("0123456789", 1) == std::string::npos) {
      invalid(
          "column {} of {} has no name. Add a line of names, give its line with --header, or "
          "give --column NAME={} or --skip '{}'",
          name.substr(1), quote(file.path()), printable(file.path() + ':' + name), name);
    } else if (column && (file.is_text() || file.take(part).shape().size() == 1)) {
      add_column(*column, file.take(part, {type_of(*column)}));
    } else {
      left_out.push_back(name);
      if (file.is_text() || file.take(part).shape().size() == 1) unknown_.push_back(name);
    }
  }
  if (left_out.empty()) return;
  print_note(fmt::format("left out {} of {}: {}", list_names(left_out), quote(file.path()),
                         table_ ? "the table has no such column" : "a column has one axis"));
}

void LoadSource::add_column(const std::string& name, Array values) {
  if (columns_.size() == Limits::table_columns) {
    invalid("{} is one column too many; the limit is {}", values.name(), Limits::table_columns);
  }
  if (!columns_.emplace(name, checked_list(std::move(values))).second) {
    invalid("column {} is given twice", quote(name));
  }
}

Array LoadSource::checked_list(Array list) {
  if (list.shape() != Shape{rows()}) {
    const bool lacks_one = list.dtype() == DType::string && list.shape() == Shape{rows() - 1};
    invalid("{} has shape {}; it needs one value for each vector: [{}]{}", list.name(),
            to_string(list.shape()), rows(),
            lacks_one ? ". If a CSV file's first line is a value, give --header 0" : "");
  }
  row_bytes_ += list.item_bytes();
  return list;
}

TableSpec LoadSource::spec() const {
  TableSpec spec{.dim = vectors_.shape()[1]};
  for (const auto& [name, values] : columns_) {
    spec.columns.push_back({name, type_of(name).value_or(values.dtype())});
  }
  return spec;
}

void LoadSource::check_fits(const TableSpec& spec) const {
  if (spec.dim != vectors_.shape()[1]) {
    invalid("the vectors in {} have width {}, and the table's have {}", vectors_.name(),
            vectors_.shape()[1], spec.dim);
  }
  for (const ColumnSpec& column : spec.columns) {
    if (!columns_.contains(column.name)) {
      invalid(
          "the table's column {} needs a --column NAME=FILE, or --columns with a file that has it",
          quote(column.name));
    }
  }
}

Upsert LoadSource::read(const std::string& table, const TableSpec& spec, std::int64_t first,
                        std::int64_t first_id) const {
  const std::int64_t count =
      std::min(static_cast<std::int64_t>(batch_bytes / row_bytes_) + 1, rows() - first);
  Upsert batch{table, read_ids(first, count, first_id),
               vectors_.read_rows(first, count, spec.dtype)};
  check_rows(batch.vectors, spec.metric != Metric::cosine,
             [&](std::size_t row) { return vectors_.describe_row(first + row); });
  for (const auto& [name, values] : columns_) {
    const DType dtype = column_type(spec, name);
    if (dtype != DType::string) {
      batch.columns.push_back({name, values.read_rows(first, count, dtype)});
    } else if (values.dtype() == DType::string) {
      batch.columns.push_back({name, values.read_strings(first, count)});
    } else {
      invalid("{} holds numbers, and column {} holds text", values.name(), quote(name));
    }
  }
  return batch;
}

Tensor LoadSource::read_ids(std::int64_t first, std::int64_t count, std::int64_t first_id) const {
  if (ids_.empty()) {
    std::vector<std::int64_t> ids(count);
    std::iota(ids.begin(), ids.end(), first_id + first);
    return ids;
  }
  Tensor ids;
  for (const Array& list : ids_) {
    if (is_float(list.dtype()) || list.dtype() == DType::boolean) {
      invalid("{} holds {}; ids are integers", list.name(), to_string(list.dtype()));
    }
    const Tensor own = list.read_rows(first, count, DType::int64);
    if (&list == ids_.data()) ids = own;
    const auto values = own.values<std::int64_t>();
    const auto expected = ids.values<std::int64_t>();
    for (std::int64_t row = 0; row < count; ++row) {
      if (values[row] == std::numeric_limits<std::int64_t>::min()) {
        invalid("{} holds the lowest int64, which no row may have as its id",
                list.describe_row(first + row));
      }
      if (values[row] != expected[row]) {
        invalid("{} has id {}, and {} has {}; sort the files alike, or give --skip id",
                list.describe_row(first + row), values[row], ids_[0].describe_row(first + row),
                expected[row]);
      }
    }
  }
  return ids;
}

}  // namespace roost::cli
