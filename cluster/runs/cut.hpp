// A program cut into stages, each for one node. It holds for any inputs of the same kinds.
#pragma once

#include "cluster/runs/units.hpp"

namespace roost::cluster {

struct Cut {
  struct Task {
    /// `step` for a stage.
    Unit::Kind kind = Unit::Kind::step;
    /// Of a choice, its condition and its branches. Of a merge, ids and distances by turns.
    std::vector<SlotId> inputs;
    std::vector<SlotId> outputs;

    // Of a stage.
    std::string node;
    Tensor excerpt;
    graph::Hash key{};
    /// What it reads or searches, as `Sites` names them, in order.
    Strings pieces;
    /// The places of the outputs that only other stages read.
    std::vector<std::size_t> intermediates;

    // Of the others.
    std::string label;
    Metric metric = Metric::l2;
  };

  /// A value that is part of the request.
  struct Given {
    graph::Import import;
    std::string label;
  };

  /// Each after those that it reads.
  std::vector<Task> tasks;
  std::map<SlotId, std::size_t> makers;
  std::vector<Given> given;
  std::vector<SlotId> outputs;
  /// The shards of tables, and the rings, that more than one stage reads.
  std::set<std::string> watched;
  /// Roughly what it takes in memory.
  std::size_t bytes = 0;
};

/// `home` is as `place_units` takes it.
Cut cut_into_stages(const Flat& flat, const Sites& sites, const std::string& home, bool names_home);

}  // namespace roost::cluster
