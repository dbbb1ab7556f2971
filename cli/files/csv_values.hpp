// Turns the text of CSV cells into values of one type.
#pragma once

#include "cli/files/container.hpp"
#include "cli/files/csv_dates.hpp"
#include "cli/files/csv_numbers.hpp"
#include "core/convert.hpp"

namespace roost::cli {

/// Number, date or bool: what a column's name is not.
bool is_value(std::string_view text);

class ValueReader {
 public:
  /// With `dates`, the cells are dates.
  ValueReader(DType dtype, bool is_key, NumberStyle style, std::string missing,
              std::optional<DateReader> dates = {})
      : dtype_(dtype),
        is_key_(is_key),
        style_(style),
        missing_(std::move(missing)),
        dates_(std::move(dates)) {}

  /// Throws `invalid` with what follows the value in a message.
  void add(std::string_view text);

  [[nodiscard]] bool is_full() const { return values_.size() >= 65'536; }
  /// Writes out the values that were added, and returns how many. `describe` counts among those.
  std::size_t flush(ScratchFile& file, const Describe& describe);

 private:
  [[nodiscard]] std::uint64_t bits_of(std::string_view text);

  DType dtype_;
  bool is_key_;
  NumberStyle style_;
  std::string missing_;
  std::optional<DateReader> dates_;
  std::vector<std::uint64_t> values_;  ///< In the widest type of their kind.
};

/// The values of `cells`, in the type that is wanted or that they have.
Array read_column(const Array& cells, const Wanted& wanted, NumberStyle style,
                  const CsvOptions& options, const std::shared_ptr<ScratchFile>& file,
                  std::shared_ptr<const TextList> lines);

}  // namespace roost::cli
