// What a lone node would know of objects apart from their data, wherever they lie.
#pragma once

#include "cluster/runs/recent.hpp"
#include "cluster/runs/routes.hpp"
#include "graph/execution.hpp"

namespace roost::cluster {

class Descriptions {
 public:
  explicit Descriptions(Parts& parts);

  /// Under their users' names. `node_of` gives the node to ask about an object that has one piece.
  /// Throws a `Setback`.
  Later<graph::Bindings> describe(const Route& route,
                                  std::function<std::string(const SharedEntry&)> node_of);

 private:
  Later<SharedRecord> describe(SharedEntry entry, std::string node, Deadline deadline);

  Parts& parts_;
  /// By id.
  Recent<std::string, SharedRecord> known_;
};

}  // namespace roost::cluster
