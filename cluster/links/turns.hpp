// The sequencer of a member's GPUs: each is in one NCCL transfer at a time.
//
// A transfer begins only once it has the turn of both its GPUs, so both ranks of a communicator see
// the same order. Nor can a kernel wait for a rank that is itself held up by a waiting kernel, as
// it would be in cudaFree or in loading a kernel.
#pragma once

#include <list>
#include <map>

#include "cluster/waiting.hpp"

namespace roost::cluster {

class Turns {
 public:
  /// Ends with its scope.
  using Turn = std::shared_ptr<void>;

  explicit Turns(Loop& loop) : loop_(loop) {}

  /// In the order of asking. Throws `timeout` at the deadline.
  Later<Turn> take(int gpu, Deadline deadline);

 private:
  Loop& loop_;
  std::map<int, std::list<Signal>> lines_;
};

}  // namespace roost::cluster
