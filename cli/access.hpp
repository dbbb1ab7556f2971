// How the program reaches a node: its address, token, authorities and timeout.
#pragma once

#include <optional>
#include <string>

#include "cli/commands.hpp"

namespace roost::cli {

/// From --token-file, else from ROOST_TOKEN, without a final line ending.
std::optional<std::string> find_token(const Common& common);

Seconds call_timeout(const Common& common);

Client connect(const Common& common);

}  // namespace roost::cli
