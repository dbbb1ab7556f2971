// Transfers between two GPUs by NCCL, with nothing of its header.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace roost {

enum class Direction : std::uint8_t { send, receive };

/// One of the two ranks of a communicator. Its end may wait for its GPU.
class Communicator {
 public:
  virtual ~Communicator() = default;

  /// Does this rank's half of the next transfer, after connecting if that is the first. It waits
  /// for the other rank without limit. Throws `unavailable`, and must then be aborted.
  ///
  /// A sender that is aborted may let its receiver succeed with the wrong bytes. The memory of a
  /// transfer that failed is kept for as long as either rank could touch it.
  virtual void transfer(Direction direction, std::shared_ptr<void> data, std::size_t bytes) = 0;

  /// Fails the transfer that another thread is in, and all later ones. It needs nothing of the
  /// other rank, and returns once the GPU has stopped working for this one.
  virtual void abort() noexcept = 0;
};

/// Any thread may use it.
class Nccl {
 public:
  virtual ~Nccl() = default;

  /// Both ranks need the same.
  [[nodiscard]] virtual int version() const = 0;
  /// For one communicator, whose ranks then meet at a port of this process.
  virtual std::string make_id() = 0;
  /// `rank` is 0 or 1. Without `may_use_fabric` it uses no network but sockets. It does not wait.
  virtual std::unique_ptr<Communicator> join(const std::string& id, int rank, int gpu,
                                             bool may_use_fabric) = 0;
};

}  // namespace roost
