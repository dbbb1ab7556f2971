// Runs whose objects lie apart: finds or makes the cut, and sees one version of everything through.
#pragma once

#include "cluster/runs/conductor.hpp"
#include "cluster/runs/descriptions.hpp"

namespace roost::cluster {

class StagedRuns {
 public:
  StagedRuns(Parts& parts, Descriptions& descriptions);

  /// As `WholeRuns::serve`.
  Later<Reply> serve(const Request& request, const Route& route);

 private:
  Later<std::shared_ptr<const Cut>> find_cut(const Run& run, const Route& route,
                                             const graph::Bindings& bindings, const Sites& sites);
  Later<Performance> perform(const Score& score, const std::vector<Value>& given);
  Later<Reply> answer(const Request& request, const Route& route, Score score);

  Parts& parts_;
  Descriptions& descriptions_;
  Recent<graph::Hash, std::shared_ptr<const Cut>> cuts_;
};

}  // namespace roost::cluster
