// What a node or a cluster did between two moments, as `roost top` shows it.
#pragma once

#include "cli/output.hpp"

namespace roost::cli {

struct Sample {
  Deadline time;
  Stats stats;
  Nodes nodes;
};

Json compare(const Sample& before, const Sample& after);

/// Tables of what `compare` has given.
std::string report_text(const Json& report);

}  // namespace roost::cli
