// Asks a host's processes whether they serve.
#pragma once

#include "cluster/launch/orders.hpp"

namespace roost::cluster::launch {

/// Whether each runs. It asks none of them anything.
std::vector<ProcessReport> find_processes(const Plan& plan, const Host& host);

/// Asks them too, all at once and each with little patience.
std::vector<ProcessReport> probe_processes(const Plan& plan, const Host& host);

}  // namespace roost::cluster::launch
