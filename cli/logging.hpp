// Where the log of `roost serve` goes, and how much of it.
#pragma once

#include <string>

#include "core/log.hpp"

namespace roost::cli {

/// Writes a line for each event, on a thread of its own, so that a reader that stalls holds up no
/// request. `format` is "text" or "json"; `level` is "info", "warn", "error" or "off".
Log::Sink stderr_sink(const std::string& format, const std::string& level);

/// Passes on 20 events of one name at once, and then one a second. The next one that is passed on
/// says in "suppressed" how many were not.
Log::Sink limit_rate(Log::Sink sink);

}  // namespace roost::cli
