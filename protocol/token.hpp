// Reads a token the same way for servers and clients.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace roost::protocol {

/// Without the byte order mark and outer white space that files and shells add. Throws `invalid`,
/// and shows none of it, unless the rest is printable ASCII.
std::string trim_token(std::string_view text);

/// `given` or else the value of ROOST_TOKEN, trimmed. Empty if there is none.
std::string find_token(const std::optional<std::string>& given);

}  // namespace roost::protocol
