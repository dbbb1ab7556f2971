// What a cluster may add to a request for one node's engine.
#pragma once

#include <functional>

#include "store/record.hpp"

namespace roost {

namespace graph {
struct OwnProgram;
}

/// A name that a graph uses, and the name of the object that it stands for on this node.
struct Alias {
  std::string name;
  std::string local;

  bool operator==(const Alias&) const = default;
};

/// Takes a write of rows to the other copies. It is called once the write has been checked and its
/// memory reserved, with the ids that it will delete. The write waits for `go_on`, and is dropped
/// if that is given an error. Writes to one object must be let go in the order in which they came.
using Replicator = std::function<void(std::vector<std::int64_t> deleted,
                                      std::function<void(std::optional<Error>)> go_on)>;

struct Terms {
  /// In order of name. If set, these are all the names that a run or a stream can see.
  std::optional<std::vector<Alias>> aliases;
  Replicator replicator;
  /// A `Get` gives all fields as a tuple, whatever the kind of object, and does not count as a use.
  bool dumps = false;
  /// A `Put` of such a tuple makes an object like this one.
  SharedRecord like;
  /// For a new object that names none, and has one shard.
  std::string device;
  /// A run's graph then serves only to have its names bound.
  std::shared_ptr<const graph::OwnProgram> program;
  /// An `Explain` gives only the run's batch class, as a `Version`; or `Done` if it has none that
  /// lasts.
  bool proves = false;
};

}  // namespace roost
