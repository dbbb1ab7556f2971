// Puts together what the hosts report and what the nodes know of each other.
#pragma once

#include "cluster/launch/launch.hpp"
#include "cluster/launch/reach.hpp"

namespace roost::cluster::launch {

/// Asks every host that may run something.
Reports survey(const Plan& plan);

/// That of the first node that serves; or null.
const Nodes* view_in(const Reports& reports);

/// Notes what has come to hold data, and drops the nodes that the cluster has forgotten.
void learn(Plan& plan, const Reports& reports);

Status status_of(const Plan& plan, const Reports& reports);

/// Whether the plan's Slurm job is over, and with it all that ran in it.
bool has_ended(const Plan& plan);

}  // namespace roost::cluster::launch
