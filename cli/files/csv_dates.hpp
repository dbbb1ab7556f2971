// Dates and times as people and spreadsheets write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace roost::cli {

/// It remembers the last form that fitted, since a column seldom has two.
class DateReader {
 public:
  /// `order` and `unit` are as in `CsvOptions`.
  explicit DateReader(std::string order = "", std::string unit = "s")
      : order_(std::move(order)), unit_(std::move(unit)) {}

  bool is_date(std::string_view text);

  /// Takes the order from a date such as 31/01/2024, unless it is known.
  void learn_order(std::string_view text);

  /// Units since 1970. Throws `invalid` with what follows the value in a message.
  std::int64_t read(std::string_view text);

 private:
  struct Moment {
    std::int64_t seconds;
    std::int64_t nanoseconds;

    bool operator==(const Moment&) const = default;
  };

  std::optional<Moment> parse(std::string_view text, bool day_first);

  std::string order_;
  std::string unit_;
  std::size_t last_form_ = 0;
};

}  // namespace roost::cli
