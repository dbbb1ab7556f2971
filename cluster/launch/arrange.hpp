// Changes a plan to what the operator now asks for.
#pragma once

#include "cluster/launch/launch.hpp"

namespace roost::cluster::launch {

/// `plan` has no hosts if the cluster is new. It touches no host, and throws before anything that
/// holds data would be left behind.
Plan arrange(Plan plan, const std::filesystem::path& folder, const UpOptions& options);

}  // namespace roost::cluster::launch
