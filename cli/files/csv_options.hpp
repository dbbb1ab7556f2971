// What a user may say about a CSV file that leaves doubt. An empty string is one left out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace roost::cli {

struct CsvOptions {
  std::string separator;
  std::optional<std::int64_t> header_line;  ///< 0 for none.
  std::string encoding;
  std::string decimal;  ///< "point" or "comma"
  std::string dates;    ///< "dmy" or "mdy"
  std::string time_unit = "s";
  std::string missing;
};

}  // namespace roost::cli
