// Reads a token the same way for servers and clients.
#include "protocol/token.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/fail.hpp"

namespace roost::protocol {

std::string trim_token(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  constexpr std::string_view space = " \t\r\n";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  text = text.substr(0, text.find_last_not_of(space) + 1);
  if (!std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) {
    invalid("a token must be one line of printable ASCII, as `openssl rand -hex 32` prints");
  }
  return std::string(text);
}

std::string find_token(const std::optional<std::string>& given) {
  const char* inherited = secure_getenv("ROOST_TOKEN");
  return trim_token(given.value_or(inherited != nullptr ? inherited : ""));
}

}  // namespace roost::protocol
