// Checks on users' text, and a safe way to show it.
#include "core/text.hpp"

#include <fmt/format.h>
#include <utf8cpp/utf8.h>

#include <algorithm>

#include "core/fail.hpp"
#include "roost/limits.hpp"

namespace roost {

bool is_utf8(std::string_view text) {
  return utf8::is_valid(text.begin(), text.end());
}

std::string quote(std::string_view text) {
  constexpr std::size_t shown_bytes = 120;
  const std::string shown = utf8::replace_invalid(std::string(text.substr(0, shown_bytes)));
  return fmt::format("{:?}{}", shown, text.size() > shown_bytes ? "..." : "");
}

void check_name(std::string_view what, std::string_view name) {
  if (name.empty()) invalid("the {} name is empty", what);
  if (name.size() > Limits::name_bytes) {
    invalid("the {} name {} has {} bytes; the limit is {}", what, quote(name), name.size(),
            Limits::name_bytes);
  }
  if (!is_utf8(name)) invalid("the {} name {} is not UTF-8", what, quote(name));
  if (std::ranges::any_of(name, [](unsigned char c) { return c < 0x20 || c == 0x7f; })) {
    invalid("the {} name {} holds a control character", what, quote(name));
  }
}

}  // namespace roost
