// Takes orders to the agents of all hosts at once: here, by SSH, or by Slurm.
#pragma once

#include <functional>

#include "cluster/launch/orders.hpp"

namespace roost::cluster::launch {

/// One for each host, in order. That of a host which was given no order is empty.
using Reports = std::vector<Report>;

/// A host's order, without the plan; or nothing.
using Orders = std::function<std::optional<Order>(const Host&)>;

/// A failure is in its report, and names its host.
Reports send(const Plan& plan, const Orders& orders);

/// Throws the first failure.
Reports checked(Reports reports);

/// Stops the named processes: all nodes, and then etcd. It goes on past a host that fails, and
/// throws at the end.
void stop_processes(const Plan& plan, const Strings& names);

/// `text` as one word of a shell's.
std::string shell_word(std::string_view text);

/// Those of `wanted` that are among `names`.
Strings among(Strings wanted, const Strings& names);

}  // namespace roost::cluster::launch
