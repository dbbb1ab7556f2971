// A node's share of a run that has been cut into stages.
#pragma once

#include "cluster/links/offer.hpp"
#include "cluster/reigns.hpp"
#include "graph/hasher.hpp"

namespace roost::cluster {

/// A value, or where to fetch it.
using Carried = std::variant<Value, Offer>;

enum class StageMode : std::uint8_t { run, explain, profile };

struct StageResult {
  std::vector<Carried> outputs;
  /// For each piece that was watched: the writes that had ended before, and begun by the end.
  std::vector<Reign::Writes> writes;
  Explanation plan;
};

/// It is `Undone` as an `Ask` is. In any mode it runs, since later stages need its outputs.
struct RunStage {
  static constexpr const char* tag = "stage";
  using Result = StageResult;
  /// Keeps the outputs that are offered.
  std::uint64_t claim = 0;
  Tensor excerpt;
  graph::Hash key{};
  std::vector<Alias> aliases;
  std::vector<Carried> inputs;
  /// The places of the outputs that are offered if they are large.
  std::vector<std::size_t> intermediates;
  /// Local names.
  Strings watched;
  RunOptions options;
  StageMode mode = StageMode::run;
};

/// For a piece's primary. Writes to it wait until the claim ends.
struct HoldWrites {
  static constexpr const char* tag = "hold writes";
  using Result = Done;
  std::uint64_t claim = 0;
  std::string piece;
};

void serve_stages(Parts& parts);

}  // namespace roost::cluster
