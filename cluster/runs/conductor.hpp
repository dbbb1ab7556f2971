// Takes one run through the stages of its cut. A stage begins once it is needed and has its inputs.
#pragma once

#include "cluster/runs/cut.hpp"
#include "cluster/runs/stages.hpp"

namespace roost::cluster {

struct Score {
  std::shared_ptr<const Cut> cut;
  std::shared_ptr<const Sites> sites;
  /// Its device is for the node `home`.
  RunOptions options;
  std::string home;
  StageMode mode = StageMode::run;
  Deadline deadline;
};

struct Performance {
  /// In the graph's order. They belong to the caller alone.
  std::vector<Value> outputs;
  /// But for its text.
  Explanation plan;
  /// Two stages may have seen different versions of a table or a ring.
  bool is_torn = false;
};

/// `given` has a value for each of the cut's. It ends at the first failure, which may be a
/// `Setback`, and leaves the stages that are under way to end by themselves.
Later<Performance> conduct(Parts& parts, Score score, std::vector<Value> given);

}  // namespace roost::cluster
