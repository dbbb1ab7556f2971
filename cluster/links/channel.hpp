// A member's end of one communicator, from its first transfer to its abort, as the loop sees it.
#pragma once

#include "cluster/loop.hpp"
#include "core/later.hpp"
#include "device/nccl.hpp"

namespace roost::cluster {

/// Two ends may go on together only if theirs are equal.
struct Progress {
  std::string id;
  std::uint64_t transfers = 0;

  bool operator==(const Progress&) const = default;
};

class Channel {
 public:
  Channel(Loop& loop, std::string id, std::shared_ptr<Communicator> communicator)
      : loop_(loop), progress_{std::move(id)}, communicator_(std::move(communicator)) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() { abort(); }

  /// Empty once it is aborted.
  [[nodiscard]] Progress progress() const { return communicator_ ? progress_ : Progress{}; }

  /// This end's half of the next transfer, for which the channel must stay. A failure or the
  /// deadline aborts it. Either way, the GPU has no more work for it when this returns.
  Later<Failure> transfer(Direction direction, GpuTensor tensor, Deadline deadline);

  void abort();

 private:
  Loop& loop_;
  Progress progress_;
  std::shared_ptr<Communicator> communicator_;
  Later<Failure> aborted_;
};

}  // namespace roost::cluster
