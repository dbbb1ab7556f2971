// Takes a write of rows to the primaries of a table's shards, or of a ring.
#pragma once

#include "cluster/entry.hpp"
#include "cluster/parts.hpp"

namespace roost::cluster {

/// A write for several shards is first held on all, so that one which any of them refuses has
/// changed nothing. The request outlives the flow.
Later<Reply> write_rows(Parts& parts, SharedEntry entry, const Request& request, Deadline deadline);

}  // namespace roost::cluster
