// Names and words as people type them.
#include "cli/files/words.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.hpp"

namespace roost::cli {
namespace {

constexpr std::string_view no_break_space = "\u00a0";

// The bytes of the white space at an end of `text`.
std::size_t space_at(std::string_view text, bool at_front) {
  if (text.empty()) return 0;
  const char c = at_front ? text.front() : text.back();
  if (c == ' ' || c == '\t' || c == '\n') return 1;
  const bool found = at_front ? text.starts_with(no_break_space) : text.ends_with(no_break_space);
  return found ? no_break_space.size() : 0;
}

char lower(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

}  // namespace

std::string_view trim(std::string_view text) {
  while (const std::size_t bytes = space_at(text, true)) text.remove_prefix(bytes);
  while (const std::size_t bytes = space_at(text, false)) text.remove_suffix(bytes);
  return text;
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(
      words, [&](std::string_view word) { return std::ranges::equal(text, word, {}, lower); });
}

std::string name_key(std::string_view name) {
  std::string key;
  for (name = trim(name); !name.empty();) {
    if (space_at(name, true) > 0) {
      key += '_';
      name = trim(name);
    } else {
      key += lower(name.front());
      name.remove_prefix(1);
    }
  }
  return key;
}

std::string list_names(const std::vector<std::string>& names) {
  constexpr std::size_t shown = 12;
  std::string text = names.empty() ? "nothing" : "";
  for (std::size_t i = 0; i < std::min(names.size(), shown); ++i) {
    text += (i == 0 ? "" : ", ") + quote(names[i]);
  }
  return names.size() > shown ? fmt::format("{} and {} more", text, names.size() - shown) : text;
}

}  // namespace roost::cli
