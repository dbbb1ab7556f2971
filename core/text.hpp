// Checks on users' text, and a safe way to show it.
#pragma once

#include <string>
#include <string_view>

namespace roost {

bool is_utf8(std::string_view text);

/// `text` in quotes, escaped and cut short, fit for an error message.
std::string quote(std::string_view text);

/// A name is 1 to `Limits::name_bytes` bytes of UTF-8 without control characters. `what` says
/// what it names.
void check_name(std::string_view what, std::string_view name);

}  // namespace roost
