// Starts an embedded node that reports what happens to it.
#pragma once

#include "core/log.hpp"
#include "roost/roost.hpp"

namespace roost {

Client open(const std::string& data, const OpenOptions& options, const Log& log);

}  // namespace roost
