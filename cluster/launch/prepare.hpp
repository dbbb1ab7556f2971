// Makes a host ready for its processes.
#pragma once

#include "cluster/launch/plan.hpp"

namespace roost::cluster::launch {

/// Makes its folders, and returns it with its machine measured and a free port for all that
/// listens. `starting` are the processes that are to run there.
Host prepare_host(const Plan& plan, Host host, const Strings& starting);

}  // namespace roost::cluster::launch
