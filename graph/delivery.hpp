// Hands a run's outputs to its caller, or keeps them on their devices to be persisted.
#pragma once

#include "graph/imports.hpp"

namespace roost::graph {

/// Its calls come in the order given here.
class Delivery {
 public:
  /// Throws if `persist` names what cannot be persisted. Without `persists`, it only checks that.
  Delivery(const Program& program, const RunOptions& options, bool persists, Workbench& bench);

  [[nodiscard]] bool persists() const { return !persisted_.empty(); }

  /// Pairs each dense output with its feed, and gives the plan's further outputs. `rows` are the
  /// request's own, if it has been padded.
  std::span<const std::size_t> expect(const Plan& plan, std::optional<std::int64_t> rows);

  /// Gives the bytes to download, and adds to `devices` those that `deliver_from` must be called
  /// for.
  std::size_t prepare(std::size_t home, std::set<std::size_t>& devices);
  void deliver_from(std::size_t device);
  [[nodiscard]] bool keeps(std::size_t feed) const { return kept_feeds_.contains(feed); }

  /// If not, `finish` copies tuples or sparse tensors.
  [[nodiscard]] bool is_all_dense() const { return dense_.size() == program_.outputs.size(); }
  void finish(Imports& imports);

  std::vector<NamedValue> outputs;
  std::vector<Kept> kept;

 private:
  struct Dense {
    std::size_t place;
    std::size_t feed;
    std::size_t device = 0;
  };

  [[nodiscard]] bool is_whole(std::size_t place) const;

  const Program& program_;
  Workbench& bench_;
  /// The name for each output that is persisted.
  std::map<std::size_t, const std::string*> persisted_;
  std::optional<std::int64_t> rows_;
  std::vector<Dense> dense_;
  /// For the feeds that are persisted, their places in `kept`.
  std::map<std::size_t, std::size_t> kept_feeds_;
};

}  // namespace roost::graph
