// Finds the columns of a CSV file that hold vectors, and reads them as a matrix.
#include "cli/files/csv_matrix.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "cli/files/words.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

// What is between the brackets of a list from JSON, NumPy, PostgreSQL or a Python tuple.
std::optional<std::string_view> list_items(std::string_view text) {
  text = trim(text);
  for (const std::string_view ends : {"[]", "{}", "()"}) {
    if (text.starts_with(ends[0]) && text.ends_with(ends[1]))
      return trim(text.substr(1, text.size() - 2));
  }
  return std::nullopt;
}

NumberStyle style_of(const CsvForm& form, const Columns& columns, bool is_list) {
  if (is_list) return {'.', true};
  MarkVotes votes;
  for (const Strings& row : form.sample) {
    for (const std::size_t column : columns) votes.add(row[column]);
  }
  return form.style.with(votes);
}

// Whether one character more, less or other makes them the same.
bool is_typo_of(std::string_view text, std::string_view word) {
  const auto head = std::ranges::mismatch(text, word).in1 - text.begin();
  text.remove_prefix(head);
  word.remove_prefix(head);
  const auto tail = std::mismatch(text.rbegin(), text.rend(), word.rbegin(), word.rend());
  return text.rend() - tail.first <= 1 && word.rend() - tail.second <= 1;
}

}  // namespace

bool holds_lists(const CsvForm& form, std::size_t column) {
  const auto lists = std::ranges::count_if(form.sample, [&](const Strings& row) {
    const auto items = list_items(row[column]);
    return items && is_number(items->substr(0, items->find_first_of(", \n")));
  });
  return lists > 0 && 2 * static_cast<std::size_t>(lists) >= form.sample.size();
}

Columns find_vector_columns(const CsvForm& form) {
  Columns lists;
  std::map<std::string, std::map<std::size_t, std::size_t>> series;  // By prefix, then by number.
  for (std::size_t column = 0; column < form.names.size(); ++column) {
    if (holds_lists(form, column)) lists.push_back(column);
    const std::string key = name_key(form.names[column]);
    const std::size_t digits = key.find_last_not_of("0123456789") + 1;
    std::size_t number = 0;
    const bool has_numbers =
        form.sample.empty() || std::ranges::any_of(form.sample, [&](const Strings& row) {
          return is_number(row[column]) || is_missing(row[column]);
        });
    if (has_numbers &&
        std::from_chars(key.data() + digits, key.data() + key.size(), number).ec == std::errc()) {
      if (!series[key.substr(0, digits)].emplace(number, column).second) return {};
    }
  }
  std::erase_if(
      series, [](const auto& each) { return each.second.size() < 2 || each.first == "unnamed:_"; });
  if (lists.size() + series.size() != 1) return {};
  if (!lists.empty()) return lists;

  const std::string& prefix = series.begin()->first;
  const auto& members = series.begin()->second;
  const std::size_t first = members.begin()->first;
  if (first > 1 || members.rbegin()->first != first + members.size() - 1) return {};
  Columns columns;
  for (const auto& member : members) columns.push_back(member.second);

  // A typo at an end, as in "vO, v1, v2", leaves no gap, but would cut the vectors short.
  const auto may_be = [&](std::size_t column, std::size_t number) {
    return !prefix.empty() && column < form.names.size() &&
           std::ranges::find(columns, column) == columns.end() &&
           is_typo_of(name_key(form.names[column]), prefix + std::to_string(number));
  };
  if (first == 1 && may_be(columns.front() - 1, 0)) return {};
  if (may_be(columns.back() + 1, first + columns.size())) return {};
  return columns;
}

MatrixReader::MatrixReader(std::string path, const Strings& names, const CsvForm& form,
                           Columns columns, const Wanted& wanted, const CsvOptions& options,
                           std::shared_ptr<const TextList> lines)
    : path_(std::move(path)),
      names_(names),
      columns_(std::move(columns)),
      is_list_(columns_.size() == 1 && holds_lists(form, columns_[0])),
      dtype_(wanted.dtype.value_or(DType::float64)),
      values_(dtype_, wanted.is_key, style_of(form, columns_, is_list_), options.missing),
      lines_(std::move(lines)),
      width_(is_list_ ? 0 : columns_.size()) {}

void MatrixReader::add(const Record& record) {
  if (is_list_) {
    add_list(record);
  } else {
    for (const std::size_t column : columns_) add_value(record, column, record[column]);
  }
  if (values_.is_full()) flush();
}

void MatrixReader::add_value(const Record& record, std::size_t column, std::string_view text) {
  try {
    values_.add(text);
  } catch (const Error& error) {
    invalid(
        "line {} of {} has {}, which {}", record.line(), quote(path_ + ':' + names_[column]),
        quote(text),
        text == "..." ? "is where NumPy cut the list short; save it with tolist()" : error.what());
  }
}

void MatrixReader::add_list(const Record& record) {
  const std::size_t column = columns_[0];
  const auto where = [&] {
    return fmt::format("line {} of {}", record.line(), quote(path_ + ':' + names_[column]));
  };
  const auto items = list_items(record[column]);
  if (!items || items->empty())
    invalid("{} has {}, which is not a list such as [0.1, 0.2]", where(), quote(record[column]));
  const bool has_commas = items->find(',') != std::string_view::npos;
  std::size_t count = 0;
  for (std::string_view rest = *items; !rest.empty(); ++count) {
    const std::string_view item =
        rest.substr(0, has_commas ? rest.find(',') : rest.find_first_of(" \n"));
    add_value(record, column, item);
    rest = trim(rest.substr(std::min(item.size() + 1, rest.size())));
  }
  if (width_ == 0) width_ = count;
  if (count != width_)
    invalid("{} has {} numbers, and the first row has {}", where(), count, width_);
}

void MatrixReader::flush() {
  written_ += values_.flush(*file_, [&](std::size_t index) {
    return fmt::format("line {} of {}", lines_->read((written_ + index) / width_, 1)[0],
                       quote(path_));
  });
}

Array MatrixReader::finish() {
  flush();
  return {quote(path_), file_,
          plain_layout(dtype_, {lines_->size(), static_cast<std::int64_t>(width_)}), lines_};
}

}  // namespace roost::cli
