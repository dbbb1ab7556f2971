// A plan as a picture, in the language of Graphviz.
#pragma once

#include <string>

#include "roost/reply.hpp"

namespace roost::cli {

/// Steps are boxes in a frame for each device, and arrows show what each reads.
std::string to_dot(Explanation plan);

}  // namespace roost::cli
