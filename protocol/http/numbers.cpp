// Parses and prints the numbers of each type.
#include "protocol/http/numbers.hpp"

#include <fmt/compile.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/convert.hpp"
#include "roost/limits.hpp"

namespace roost::protocol::http {
namespace {

template <class T>
bool parse_whole(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

template <class T>
bool parse(std::string_view text, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = text == "true" || text == "1";
    return value || text == "false" || text == "0";
  } else {
    if (parse_whole(text, value)) return true;
    double wide = 0;
    if (!parse_whole(text, wide)) return false;
    if constexpr (std::is_integral_v<T>) {
      // Such as 3.0 or 1e3. From 2^53 on, the double may not be the number that was written.
      if (!(std::abs(wide) < 0x1p53) || wide != std::trunc(wide)) return false;
      value = static_cast<T>(static_cast<std::int64_t>(wide));
      return std::in_range<T>(static_cast<std::int64_t>(wide));
    } else {
      value = std::signbit(wide) ? -T{} : T{};  // Too small for the type, or else too large.
      return std::abs(wide) < 1;
    }
  }
}

constexpr std::size_t longest_number_bytes = 32;

char* print(char* to, std::string_view text) {
  return std::ranges::copy(text, to).out;
}

template <class T>
char* print_number(char* to, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return print(to, "NaN");
    if (std::isinf(value)) return print(to, value > 0 ? "Infinity" : "-Infinity");
    if (value == 0) return print(to, std::signbit(value) ? "-0.0" : "0.0");  // "-0" is an integer.
    if constexpr (std::is_same_v<T, float>) {
      // Clients read a double and round that, which turns this one's short form into its neighbour.
      if (std::bit_cast<std::uint32_t>(std::abs(value)) == 0x15ae43fd) {
        return print_number<double>(to, value);
      }
    }
    return fmt::format_to(to, FMT_COMPILE("{}"), value);
  } else {
    return std::to_chars(to, to + longest_number_bytes, value).ptr;
  }
}

template <class T, class Print>
void write_list(const Tensor& tensor, Blocks& json, Print print_one) {
  const std::span values(reinterpret_cast<const T*>(tensor.data()), tensor.size());
  json.append("[");
  for (std::size_t i = 0; i < values.size();) {
    const std::span<char> room = json.room(longest_number_bytes);
    char* to = room.data();
    for (const char* last = to + room.size() - longest_number_bytes;
         i < values.size() && to <= last; ++i) {
      if (i > 0) *to++ = ',';
      to = print_one(to, values[i]);
    }
    json.commit(to - room.data());
    if (json.size() > Limits::http_json_bytes) {
      fail(ErrorKind::exhausted,
           "the outputs take more than {} bytes as JSON; ask for them as binary data",
           Limits::http_json_bytes);
    }
  }
  json.append("]");
}

}  // namespace

ReadNumber number_reader(DType dtype) {
  return visit_dtype(dtype, []<class T>(T) -> ReadNumber {
    if constexpr (std::is_enum_v<T>) {
      fail(ErrorKind::internal, "halves are read as float64");
    } else {
      return [](std::string_view text, std::byte* to, std::size_t index) {
        return parse(text, reinterpret_cast<T*>(to)[index]);
      };
    }
  });
}

void write_numbers(const Tensor& tensor, Blocks& json) {
  visit_dtype(tensor.dtype(), [&]<class T>(T) {
    if constexpr (std::is_enum_v<T>) {
      const auto lease = json.budget().charge(2 * tensor.bytes());
      write_numbers(tensor.as(DType::float32), json);
    } else if constexpr (std::is_same_v<T, bool>) {
      write_list<std::uint8_t>(tensor, json, [](char* to, std::uint8_t flag) {
        return print(to, flag != 0 ? "true" : "false");
      });
    } else {
      write_list<T>(tensor, json, [](char* to, T value) { return print_number(to, value); });
    }
  });
}

}  // namespace roost::protocol::http
