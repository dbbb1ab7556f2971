// Finds from a CSV file's first rows how it is laid out.
#include "cli/files/csv_form.hpp"

#include <algorithm>
#include <map>

#include "cli/files/csv_records.hpp"
#include "cli/files/csv_values.hpp"
#include "cli/files/words.hpp"
#include "cli/output.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

constexpr std::size_t sample_rows = 200;
constexpr std::size_t sample_bytes = std::size_t{4} << 20;
constexpr std::size_t most_columns = Limits::vector_width + 2 * Limits::table_columns;

struct Row {
  std::int64_t line;
  Strings cells;
};
using Rows = std::vector<Row>;

void read_sample(const std::string& path, const CsvOptions& options, char separator,
                 std::int64_t first_line, Rows& rows) {
  CsvRecords records(path, options.encoding, separator, first_line);
  while (rows.size() < sample_rows &&
         (rows.size() < 3 || records.lines().bytes_read() < sample_bytes)) {
    const Record* record = records.next();
    if (record == nullptr) break;
    Row& row = rows.emplace_back(Row{record->line(), {}});
    for (std::size_t i = 0; i < std::min(record->size(), most_columns + 1); ++i) {
      row.cells.emplace_back(trim((*record)[i]));
    }
  }
}

std::size_t fields(const Row& row) {
  return row.cells.size();
}

std::size_t filled(const Row& row) {
  return row.cells.size() - std::ranges::count(row.cells, "");
}

// Up to its last cell that is not empty.
std::size_t extent(const Row& row) {
  std::size_t end = row.cells.size();
  while (end > 0 && row.cells[end - 1].empty()) --end;
  return end;
}

struct Mode {
  std::size_t value = 0;
  std::size_t rows = 0;
};

// Of equally common ones, the greatest.
Mode most_common(const Rows& rows, std::size_t (*measure)(const Row&)) {
  std::map<std::size_t, std::size_t> counts;
  for (const Row& row : rows) ++counts[measure(row)];
  Mode mode;
  for (const auto& [value, count] : counts) {
    if (count >= mode.rows) mode = {value, count};
  }
  return mode;
}

char parse_separator(const std::string& text) {
  if (text == "tab" || text == "\\t") return '\t';
  if (text == "space") return ' ';
  if (text.size() != 1 || text == "\"" || text == "\n" ||
      static_cast<unsigned char>(text[0]) > 127) {
    invalid("--separator {} is not one character, tab or space", quote(text));
  }
  return text[0];
}

// The one that gives most rows the same number of fields. A comma loses ties, since values hold it.
char find_separator(const std::string& path, const CsvOptions& options, std::int64_t first_line) {
  char best = ',';
  std::size_t best_rows = 0;
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    if (separator == ' ' && best_rows > 0) break;
    Rows rows;
    try {
      read_sample(path, options, separator, first_line, rows);
    } catch (const Error&) {
      // Under a wrong separator, quotes are stray. Under the right one, the fault is met again.
    }
    const Mode mode = most_common(rows, fields);
    if (mode.value < 2) continue;
    // As numpy.savetxt writes. Among words, a space is no separator.
    if (separator == ' ' && !std::ranges::all_of(rows.back().cells, [](const std::string& cell) {
          return is_number(cell) || is_missing(cell);
        }))
      break;
    if (mode.rows > best_rows) std::tie(best, best_rows) = std::pair(separator, mode.rows);
  }
  return best;
}

bool has_fractions(const Row& row) {
  return std::ranges::any_of(row.cells, [](const std::string& cell) {
    return is_number(cell) && cell.find_first_of(".,") != std::string::npos;
  });
}

// Whether the first cells are 0, 1, 2... from that row to the last.
bool counts_from(const Rows& rows, std::size_t first) {
  for (std::size_t i = first; i < rows.size(); ++i) {
    if (rows[i].cells[0] != std::to_string(i - first)) return false;
  }
  return true;
}

// Whether a row has names: no values, but for the 0, 1, 2... with which pandas labels columns.
bool is_header(const std::string& path, const Rows& rows, std::size_t index) {
  const Row& row = rows[index];
  std::size_t numbered = 0;
  for (const std::string& cell : row.cells) {
    if (cell == std::to_string(numbered)) {
      ++numbered;
    } else if (is_value(cell)) {
      return false;
    }
  }
  if (numbered == 0) return !std::ranges::all_of(row.cells, is_missing);
  if (row.cells[0].empty()) return true;
  if (numbered == 1 && (extent(row) > 1 || counts_from(rows, index))) return false;
  if (std::ranges::any_of(row.cells, is_id_name)) return true;
  if (numbered > 3 && std::any_of(rows.begin() + index + 1, rows.end(), has_fractions)) return true;
  invalid(
      "line {} of {} has {}, which may be values or pandas' names for columns. Give --header 0 "
      "or --header {}, or put names in the file",
      row.line, quote(path), list_names(row.cells), row.line);
}

// The index of the header, which may follow a title.
std::optional<std::size_t> find_header(const std::string& path, const Rows& rows) {
  const std::size_t usual = most_common(rows, filled).value;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const std::size_t unnamed_index = rows[i].cells[0].empty() && usual > 1 ? 1 : 0;
    if (filled(rows[i]) + unnamed_index < usual) continue;
    if (is_header(path, rows, i)) return i;
    if (i > 0 && std::ranges::none_of(rows[0].cells, is_value)) {
      invalid(
          "line {} of {} has {}, which are fewer names than line {} has values. Name every "
          "column, or give --header LINE or --separator",
          rows[i - 1].line, quote(path), list_names(rows[i - 1].cells), rows[i].line);
    }
    break;
  }
  return std::nullopt;
}

// numpy.savetxt puts "# " before its header.
void drop_comment_sign(Strings& names, char separator) {
  if (separator == ' ' && names[0] == "#" && names.size() > 1) names.erase(names.begin());
  if (names[0].starts_with("# ")) names[0].erase(0, 2);
}

NumberStyle find_style(const CsvForm& form, const CsvOptions& options) {
  if (!options.decimal.empty()) return {options.decimal == "point" ? '.' : ',', true};
  MarkVotes votes;
  for (const Strings& row : form.sample) {
    for (const std::string& cell : row) votes.add(cell);
  }
  if (votes.commas > 0) return {votes.points > 0 ? '\0' : ','};
  return {votes.points > 0 || form.separator == ',' || form.separator == ' ' ? '.' : '\0'};
}

}  // namespace

CsvForm find_form(const std::string& path, const CsvOptions& options) {
  CsvForm form;
  if (options.header_line.value_or(0) < 0) invalid("--header is a line's number, or 0 for none");
  std::string separator = options.separator;
  // Excel's own way to state it.
  if (const std::string first(TextLines(path, options.encoding).next());
      first.size() == 6 && is_one_of(first.substr(0, 4), {"sep="})) {
    if (separator.empty()) separator = first.substr(4, 1);
    form.first_line = 2;
  }
  form.first_line = std::max(form.first_line, options.header_line.value_or(0));
  form.separator = separator.empty() ? find_separator(path, options, form.first_line)
                                     : parse_separator(separator);
  Rows rows;
  read_sample(path, options, form.separator, form.first_line, rows);
  if (rows.empty())
    invalid("{} is empty{}", quote(path),
            form.first_line > 1 ? fmt::format(" from line {}", form.first_line) : "");

  std::optional<std::size_t> header;
  if (options.header_line > 0) header = 0;
  if (!options.header_line) header = find_header(path, rows);
  form.has_header = header.has_value();
  if (header) {
    Row& row = rows[*header];
    if (*header > 0)
      print_note(fmt::format("the names in {} are on line {}; what is above is left out",
                             quote(path), row.line));
    form.first_line = row.line;
    drop_comment_sign(row.cells, form.separator);
    form.names = row.cells;
    form.names.resize(std::max<std::size_t>(extent(row), 1));
    rows.erase(rows.begin(), rows.begin() + *header + 1);
  } else {
    std::size_t widest = 1;
    for (const Row& row : rows) widest = std::max(widest, extent(row));
    form.names.resize(std::min(widest, most_common(rows, fields).value));
  }
  if (form.names.size() > most_columns)
    invalid("{} has more than {} columns", quote(path), most_columns);
  for (Row& row : rows) {
    if (row.cells.size() < form.names.size()) continue;
    row.cells.resize(form.names.size());
    form.sample.push_back(std::move(row.cells));
  }
  form.style = find_style(form, options);
  return form;
}

}  // namespace roost::cli
