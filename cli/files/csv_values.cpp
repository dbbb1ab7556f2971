// Turns the text of CSV cells into values of one type.
#include "cli/files/csv_values.hpp"

#include <bit>
#include <charconv>
#include <limits>

#include "cli/files/words.hpp"
#include "cli/output.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

enum class Kind : std::uint8_t { text, number, date, boolean };

// Gives `visitor` each trimmed cell until it returns false.
void visit_cells(const Array& cells,
                 const std::function<bool(std::int64_t, std::string_view)>& visitor) {
  const std::int64_t step = static_cast<std::int64_t>(batch_bytes / 16 / cells.item_bytes()) + 1;
  for (std::int64_t row = 0; row < cells.shape()[0];) {
    for (const std::string& text : cells.read_strings(row, step)) {
      if (!visitor(row++, trim(text))) return;
    }
  }
}

bool is_bool(std::string_view text) {
  return is_one_of(text, {"true", "false", "yes", "no"});
}

// What half of the first values are. The rest are then faults, so that one typo in a column of
// numbers does not turn it into text.
Kind find_kind(const Array& cells) {
  constexpr int sample = 1000;
  int all = 0;
  int numbers = 0;
  int dates = 0;
  int bools = 0;
  DateReader reader;
  visit_cells(cells, [&](std::int64_t, std::string_view text) {
    if (is_missing(text)) return true;
    if (is_number(text)) {
      ++numbers;
    } else if (is_bool(text)) {
      ++bools;
    } else if (reader.is_date(text)) {
      ++dates;
    }
    return ++all < sample;
  });
  if (all == 0) return Kind::text;
  if (2 * dates >= all) return Kind::date;
  if (2 * bools >= all) return Kind::boolean;
  return 2 * numbers >= all ? Kind::number : Kind::text;
}

MarkVotes count_marks(const Array& cells) {
  MarkVotes votes;
  visit_cells(cells, [&](std::int64_t, std::string_view text) {
    votes.add(text);
    return votes.points + votes.commas < 1000;
  });
  return votes;
}

DType find_number_type(const Array& cells, NumberStyle style) {
  DType dtype = DType::int64;
  visit_cells(cells, [&](std::int64_t, std::string_view text) {
    const bool is_digits = text.find_first_not_of("0123456789") == std::string_view::npos;
    std::int64_t value = 0;
    if (!is_digits) {
      if (is_number(text) && !style.is_written_whole(text)) dtype = DType::float64;
    } else if (text.size() > 1 && text[0] == '0') {
      dtype = DType::string;  // A code such as 00501, whose zeros count.
    } else if (dtype == DType::int64 && std::from_chars(text.begin(), text.end(), value).ec ==
                                            std::errc::result_out_of_range) {
      dtype = DType::uint64;
    }
    return dtype != DType::string;
  });
  return dtype;
}

DType widest_of(DType dtype) {
  if (is_float(dtype)) return DType::float64;
  return dtype == DType::uint64 ? dtype : DType::int64;
}

}  // namespace

bool is_value(std::string_view text) {
  return is_number(text) || is_one_of(text, {"true", "false"}) || DateReader().is_date(text);
}

std::uint64_t ValueReader::bits_of(std::string_view text) {
  if (dates_) {
    const std::int64_t count = dates_->read(text);
    return is_float(dtype_) ? std::bit_cast<std::uint64_t>(static_cast<double>(count)) : count;
  }
  if (is_float(dtype_)) return std::bit_cast<std::uint64_t>(style_.real(text));
  if (dtype_ == DType::uint64) return style_.whole<std::uint64_t>(text);
  if (dtype_ != DType::boolean) return style_.whole<std::int64_t>(text);
  if (is_one_of(text, {"true", "yes", "t", "y", "on", "1", "1.0"})) return 1;
  if (is_one_of(text, {"false", "no", "f", "n", "off", "0", "0.0"})) return 0;
  invalid("is not true or false");
}

void ValueReader::add(std::string_view text) {
  const bool ends_in_digit = !text.empty() && text.back() >= '0' && text.back() <= '9';
  if (!ends_in_digit || text.front() <= ' ' || text.front() == '\xc2') text = trim(text);
  if (ends_in_digit || !is_missing(text)) return values_.push_back(bits_of(text));
  if (is_key_) invalid("is a missing value; fill it in, or delete the row");
  if (!missing_.empty()) {
    try {
      ValueReader stand_in(dtype_, true, {'.', true}, "",
                           is_number(missing_) ? std::nullopt : dates_);
      return values_.push_back(stand_in.bits_of(missing_));
    } catch (const Error& error) {
      invalid("is a missing value, and --missing {} {}", quote(missing_), error.what());
    }
  }
  if (!is_float(dtype_)) {
    invalid("is a missing value, which {} cannot hold; fill it in, or give --missing VALUE",
            to_string(dtype_));
  }
  values_.push_back(std::bit_cast<std::uint64_t>(std::numeric_limits<double>::quiet_NaN()));
}

std::size_t ValueReader::flush(ScratchFile& file, const Describe& describe) {
  const std::size_t count = values_.size();
  if (count == 0) return 0;
  const DType widest = dates_ && !is_float(dtype_) ? DType::int64 : widest_of(dtype_);
  const Tensor values = convert(
      Tensor::view(widest, {static_cast<std::int64_t>(count)}, values_.data()), dtype_, describe);
  file.append(values.data(), values.bytes());
  values_.clear();
  return count;
}

Array read_column(const Array& cells, const Wanted& wanted, NumberStyle style,
                  const CsvOptions& options, const std::shared_ptr<ScratchFile>& file,
                  std::shared_ptr<const TextList> lines) {
  if (wanted.dtype == DType::string) return cells;
  if (!wanted.dtype && cells.shape()[0] == 0)
    invalid("{} has no rows, so its type is unknown", cells.name());
  const Kind kind = wanted.is_key ? Kind::number : find_kind(cells);
  if (kind == Kind::text && !wanted.dtype) return cells;
  style = style.with(count_marks(cells));
  DType dtype = wanted.dtype.value_or(kind == Kind::boolean ? DType::boolean : DType::int64);
  if (kind == Kind::number && !wanted.dtype) dtype = find_number_type(cells, style);
  if (dtype == DType::string) return cells;

  std::optional<DateReader> dates;
  if (kind == Kind::date) {
    dates.emplace(options.dates, options.time_unit);
    visit_cells(
        cells, [&](std::int64_t, std::string_view text) { return dates->learn_order(text), true; });
  }
  ValueReader values(dtype, wanted.is_key, style, options.missing, dates);
  const std::size_t offset = file->size();
  std::int64_t written = 0;
  const auto flush = [&] {
    written +=
        values.flush(*file, [&](std::size_t index) { return cells.describe_row(written + index); });
  };
  Progress progress("converted");
  visit_cells(cells, [&](std::int64_t row, std::string_view text) {
    try {
      values.add(text);
    } catch (const Error& error) {
      invalid("{} has {}, which {}{}", cells.describe_row(row), quote(text), error.what(),
              wanted.dtype ? "" : ". `load --type NAME=string` keeps a column as text");
    }
    if (values.is_full()) {
      flush();
      progress.show_rows(row, cells.shape()[0]);
    }
    return true;
  });
  flush();
  return {cells.name(), file, plain_layout(dtype, cells.shape(), offset), std::move(lines)};
}

}  // namespace roost::cli
