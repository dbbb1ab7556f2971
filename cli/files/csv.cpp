// A CSV file as columns and a matrix. It is parsed once, into scratch files.
#include <algorithm>
#include <charconv>
#include <map>

#include "cli/files/csv_matrix.hpp"
#include "cli/files/words.hpp"
#include "cli/output.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

class Csv : public Container {
 public:
  Csv(const std::string& path, CsvOptions options)
      : Container(path), options_(std::move(options)), form_(find_form(path, options_)) {
    for (std::size_t column = 0; column < form_.names.size(); ++column) {
      const std::string key = name_key(form_.names[column]);
      names_.push_back(key.empty() ? fmt::format("#{}", column + 1) : form_.names[column]);
      if (!by_key_.emplace(name_key(names_.back()), column).second) {
        invalid("line {} of {} has two columns called {}; rename one", form_.first_line,
                quote(path), quote(key));
      }
      if (form_.has_header && is_filler(column, key)) taken_.insert(column);
    }
    if (rest().empty()) taken_.clear();
    fillers_ = taken_.size();
  }

  [[nodiscard]] bool is_text() const override { return true; }
  [[nodiscard]] bool lacks_header() const override { return !form_.has_header; }

  Array vectors(const std::string& name) override {
    Columns columns = name.empty() ? find_vector_columns(form_) : select(name);
    if (columns.empty() && (!form_.has_header || rest().size() == 1)) columns = rest();
    if (columns.empty()) {
      invalid("{} has {} on line {}; say which hold the vectors, as in {} or {}", quote(path()),
              list_names(names_), form_.first_line, quote(path() + ":FIRST..LAST"),
              quote(path() + ":X,Y,Z"));
    }
    for (const std::size_t column : columns) vector_names_.push_back(names_[column]);
    return read_matrix(std::move(columns), {DType::float32, true});
  }

  Array tensor(const std::string& name, std::optional<DType> dtype) override {
    Columns columns = name.empty() ? rest() : select(name);
    if (columns.size() > 1 || holds_lists(form_, columns[0]))
      return read_matrix(std::move(columns), {dtype});
    Array list = take(columns[0], {dtype});
    // This names the first cell that is not a number.
    return list.dtype() == DType::string ? take(columns[0], {DType::float64}) : list;
  }

 private:
  // The index that pandas and R write, or an empty column between others.
  [[nodiscard]] bool is_filler(std::size_t column, const std::string& key) const {
    if (key.starts_with("unnamed:_0")) return true;
    return key.empty() &&
           (column == 0 || std::ranges::all_of(form_.sample, [&](const Strings& row) {
              return row[column].empty();
            }));
  }

  [[nodiscard]] std::optional<std::size_t> find(const std::string& name) const override {
    if (const auto found = by_key_.find(name_key(name)); found != by_key_.end())
      return found->second;
    std::size_t number = 0;
    const char* end = name.data() + name.size();
    if (!name.starts_with('#') || std::from_chars(name.data() + 1, end, number).ptr != end)
      return std::nullopt;
    return number >= 1 && number <= names_.size() ? std::optional(number - 1) : std::nullopt;
  }

  // Names and ranges FIRST..LAST, with commas between them.
  [[nodiscard]] Columns select(const std::string& text) const {
    if (const auto column = find(text)) return {*column};
    Columns columns;
    for (std::size_t start = 0; start <= text.size();) {
      const std::string item = text.substr(start, text.find(',', start) - start);
      start += item.size() + 1;
      const std::size_t dots = item.find("..");
      const std::size_t first = index_of(item.substr(0, dots));
      const std::size_t last = dots == std::string::npos ? first : index_of(item.substr(dots + 2));
      if (last < first) invalid("in {}, the range {} runs backwards", quote(path()), quote(item));
      for (std::size_t column = first; column <= last; ++column) columns.push_back(column);
    }
    return columns;
  }

  Array read_matrix(Columns columns, const Wanted& wanted) {
    taken_.insert(columns.begin(), columns.end());
    MatrixReader matrix(path(), names_, form_, std::move(columns), wanted, options_, lines_);
    read_rows(&matrix);
    return matrix.finish();
  }

  Array open(std::size_t column, const Wanted& wanted) override {
    if (cells_.empty()) read_rows(nullptr);
    if (!cells_[column]) {
      invalid("{} is part of the vectors; say which columns hold those, as in {}", describe(column),
              quote(path() + ":#2..#9"));
    }
    return read_column({describe(column), cells_[column], lines_}, wanted, form_.style, options_,
                       scratch_, lines_);
  }

  void read_rows(MatrixReader* matrix) {
    const Columns others = make_cells(matrix != nullptr ? matrix->columns() : Columns());
    CsvRecords records(path(), options_.encoding, form_.separator, form_.first_line);
    if (form_.has_header) records.next();
    Progress progress("read");
    std::size_t shown_bytes = 0;
    std::int64_t total_line = 0;
    while (const Record* record = records.next()) {
      // So pandas writes a row of NaNs, and only its position tells a row of such a file.
      if (others.empty() && records.empty_row() != 0) {
        invalid("line {} of {} has only separators; delete it, or fill it in", records.empty_row(),
                quote(path()));
      }
      if (record->size() == 1 && names_.size() > 1 && trim((*record)[0]).empty()) continue;
      check_fields(*record);
      lines_->add(std::to_string(record->line()));
      for (const std::size_t column : others) add_cell(*record, column);
      if (matrix != nullptr) matrix->add(*record);
      total_line =
          names_.size() > 1 && is_one_of((*record)[0], {"total", "totals", "grand total", "sum"})
              ? record->line()
              : 0;
      if (records.lines().bytes_read() > shown_bytes + batch_bytes) {
        progress.show_bytes(shown_bytes = records.lines().bytes_read(),
                            records.lines().file().size());
      }
    }
    if (total_line != 0) {
      invalid("line {} of {} looks like a row of totals; delete it or, if it is data, move it up",
              total_line, quote(path()));
    }
  }

  // For the columns that are not in the matrix, which it returns.
  Columns make_cells(const Columns& in_matrix) {
    const std::set<std::size_t> excluded(in_matrix.begin(), in_matrix.end());
    const std::size_t bytes =
        std::min(block_bytes, batch_bytes / (names_.size() - excluded.size() + 1));
    Columns others;
    cells_.resize(names_.size());
    for (std::size_t column = 0; column < names_.size(); ++column) {
      if (excluded.contains(column)) continue;
      cells_[column] = std::make_shared<TextList>(scratch_, bytes);
      others.push_back(column);
    }
    return others;
  }

  void check_fields(const Record& record) const {
    std::size_t count = record.size();
    while (count > names_.size() && trim(record[count - 1]).empty()) --count;
    if (count == names_.size()) return;
    invalid("line {} of {} has {} fields, from {} to {}, and the {} {}{}", record.line(),
            quote(path()), count, quote(record[0]), quote(record[count - 1]),
            form_.has_header ? "header has" : "others have", names_.size(),
            count > names_.size() ? "; put a value that holds the separator in quotes"
                                  : "; complete it or delete it");
  }

  void add_cell(const Record& record, std::size_t column) {
    if (record[column].size() > Limits::string_bytes) {
      invalid("line {} of {} has {} bytes; the limit is {}", record.line(), describe(column),
              record[column].size(), Limits::string_bytes);
    }
    // iconv lets through code points beyond Unicode's last.
    if (!is_utf8(record[column]))
      invalid("line {} of {} is not Unicode", record.line(), describe(column));
    cells_[column]->add(record[column]);
  }

  static constexpr std::size_t block_bytes = std::size_t{1} << 16;

  CsvOptions options_;
  CsvForm form_;
  std::map<std::string, std::size_t> by_key_;
  std::shared_ptr<ScratchFile> scratch_ = std::make_shared<ScratchFile>();
  std::shared_ptr<TextList> lines_ = std::make_shared<TextList>(scratch_, block_bytes);
  std::vector<std::shared_ptr<TextList>> cells_;  ///< Null for the columns of the matrix.
};

}  // namespace

std::unique_ptr<Container> open_csv(const std::string& path, const CsvOptions& options) {
  return std::make_unique<Csv>(path, options);
}

}  // namespace roost::cli
