// Stores outputs of a run under their names, all together or none.
#pragma once

#include "cluster/runs/routes.hpp"

namespace roost::cluster {

/// Throws what can be known before the run.
Later<Done> check_persists(Parts& parts, const RunOptions& options, const Route& route);

/// Gives the other outputs. Throws `Replaced` if a name that the run has read and is to write has
/// been written meanwhile.
Later<Outputs> persist(Parts& parts, Outputs outputs, const RunOptions& options,
                       const Route& route);

}  // namespace roost::cluster
