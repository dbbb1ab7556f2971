// Numbers as people and spreadsheets write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace roost::cli {

/// Such as "", "NA" or "#N/A".
bool is_missing(std::string_view text);

/// With either decimal mark.
bool is_number(std::string_view text);

/// Counts the values that can have only one decimal mark, such as 0.5 and 1.234,5.
struct MarkVotes {
  void add(std::string_view text);

  std::int64_t points = 0;
  std::int64_t commas = 0;
};

/// What is known of the decimal mark. Its readers throw `invalid` with what follows the value in
/// a message, such as "is not a number".
struct NumberStyle {
  /// As the values themselves have it, unless this style is certain.
  [[nodiscard]] NumberStyle with(const MarkVotes& votes) const;

  /// Whether a number has neither a fraction nor an exponent.
  [[nodiscard]] bool is_written_whole(std::string_view text) const;

  /// In the form that `std::from_chars` reads.
  [[nodiscard]] std::string plain(std::string_view text) const;
  [[nodiscard]] double real(std::string_view text) const;
  /// For int64 and uint64. It is exact, or an error.
  template <class T>
  [[nodiscard]] T whole(std::string_view text) const;

  char mark = 0;
  /// Only then is the other mark taken to separate thousands in a value such as 1,234.
  bool is_certain = false;
};

}  // namespace roost::cli
