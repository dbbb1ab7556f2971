// How the program reaches a node: its address, token, authorities and timeout.
#pragma once

#include <optional>
#include <string>

#include "cli/commands.hpp"

namespace roost::cli {

/// Nothing without --token-file.
std::optional<std::string> read_token_file(const Common& common);

Seconds call_timeout(const Common& common);

Client connect(const Common& common);

}  // namespace roost::cli
