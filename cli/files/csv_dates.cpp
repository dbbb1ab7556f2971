// Dates and times as people and spreadsheets write them.
#include "cli/files/csv_dates.hpp"

#include <absl/time/time.h>

#include <array>

#include "core/fail.hpp"

namespace roost::cli {
namespace {

// The first three are for the day first; their month is first otherwise.
constexpr std::array<std::string_view, 9> dates{"%d/%m/%Y", "%d-%m-%Y",  "%d.%m.%Y",
                                                "%Y-%m-%d", "%Y/%m/%d",  "%d %b %Y",
                                                "%d-%b-%Y", "%b %d, %Y", "%b %d %Y"};
constexpr std::array<std::string_view, 3> month_first_dates{"%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y"};
constexpr std::array<std::string_view, 11> times{
    "",       " %H:%M:%E*S", " %H:%M:%E*S %Ez", " %H:%M:%E*S UTC", "T%H:%M:%E*S", "T%H:%M:%E*S%Ez",
    " %H:%M", "T%H:%M",      "T%H:%M%Ez",       " %I:%M:%S %p",    " %I:%M %p"};

// Whether its order is in doubt. With points, the day comes first unless an order is known.
bool starts_with_either(std::string_view text) {
  const std::size_t end = text.find_first_not_of("0123456789");
  return end <= 2 && (text[end] == '/' || text[end] == '-');
}

}  // namespace

std::optional<DateReader::Moment> DateReader::parse(std::string_view text, bool day_first) {
  if (text.size() < 8 || text.size() > 48) return std::nullopt;
  const std::string input(text);
  constexpr std::size_t forms = dates.size() * times.size();
  for (std::size_t tried = 0; tried < forms; ++tried) {
    const std::size_t form = (last_form_ + tried) % forms;
    const std::size_t date = form % dates.size();
    std::string format(day_first || date >= month_first_dates.size() ? dates[date]
                                                                     : month_first_dates[date]);
    format += times[form / dates.size()];
    absl::Time time;
    if (!absl::ParseTime(format, input, &time, nullptr)) continue;
    // %Y takes any number, but a year of two digits would be a guess.
    const auto year = absl::ToCivilYear(time, absl::UTCTimeZone()).year();
    if (year < 1000 || year > 9999) continue;
    last_form_ = form;
    const std::int64_t seconds = absl::ToUnixSeconds(time);
    return Moment{seconds, absl::ToInt64Nanoseconds(time - absl::FromUnixSeconds(seconds))};
  }
  return std::nullopt;
}

bool DateReader::is_date(std::string_view text) {
  const bool may_start_with_month = starts_with_either(text) || text.find('.') <= 2;
  return parse(text, true) || (may_start_with_month && parse(text, false));
}

void DateReader::learn_order(std::string_view text) {
  if (!order_.empty() || !starts_with_either(text)) return;
  const bool day_first = parse(text, true).has_value();
  if (day_first != parse(text, false).has_value()) order_ = day_first ? "dmy" : "mdy";
}

std::int64_t DateReader::read(std::string_view text) {
  const auto moment = parse(text, order_ != "mdy");
  if (!moment) {
    if (is_date(text) && order_.empty()) invalid("has its month first; give --dates mdy");
    if (is_date(text)) invalid("does not have the order {} of the other dates", order_);
    invalid("is not a date such as 2024-01-31 or 2024-01-31 14:30:00, as the others are");
  }
  if (order_.empty() && starts_with_either(text) && moment != parse(text, false)) {
    invalid("may have its day or its month first; give --dates dmy or --dates mdy");
  }
  constexpr std::int64_t giga = 1'000'000'000;
  const std::int64_t per_second = unit_ == "s"    ? 1
                                  : unit_ == "ms" ? 1000
                                  : unit_ == "us" ? 1'000'000
                                                  : giga;
  if (moment->nanoseconds % (giga / per_second) != 0) {
    invalid("is not a whole number of {}; give a finer --time-unit: ms, us or ns", unit_);
  }
  std::int64_t count = 0;
  if (__builtin_mul_overflow(moment->seconds, per_second, &count) ||
      __builtin_add_overflow(count, moment->nanoseconds / (giga / per_second), &count)) {
    invalid("is too far from 1970 for --time-unit {}", unit_);
  }
  return count;
}

}  // namespace roost::cli
