// Brings another node's copy of a table's shard or a ring up to the primary's, while writes go on.
#pragma once

#include "cluster/replicas.hpp"
#include "cluster/view.hpp"

namespace roost::cluster {

/// It sends the rows that differ, then those that were written meanwhile, and so on.
class CatchUp {
 public:
  CatchUp(Parts& parts, Located piece, std::string node, Stamp attempt)
      : parts_(parts),
        piece_(std::move(piece)),
        local_(piece_.entry->local_name(piece_.shard)),
        node_(std::move(node)),
        attempt_(attempt) {}

  /// To be told of each write that ends after it was made.
  void note(const Request& write, const Ids& deleted);
  /// Returns once little is left.
  Later<Done> approach();
  /// While no write is under way.
  Later<Done> finish(Stamp stamp);

 private:
  Later<Done> send_dirty_rows();
  Later<Done> send(std::vector<Request> writes, std::optional<Stamp> stamp, std::size_t bytes);

  Parts& parts_;
  Located piece_;
  std::string local_;
  std::string node_;
  Stamp attempt_;
  Ids dirty_;
};

/// How long another node may take over a write of so many bytes before it counts as stuck.
Duration time_to_write(std::size_t bytes);

}  // namespace roost::cluster
