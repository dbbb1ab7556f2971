// GPUs and NCCL in host memory, with the ways in which the real ones wait and fail.
//
// A transfer waits until the other rank's comes. Meanwhile it is a kernel on its GPU, for which a
// free waits, and behind a waiting free no kernel starts. One that fails runs on until it is
// aborted.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>

#include "cluster/links/gpus.hpp"

namespace roost::cluster::test {

/// It must outlive its GPUs and their memory.
class FakeFabric {
 public:
  enum class Fault : std::uint8_t {
    none,
    hangs,
    /// In these two, the other rank hangs.
    fails_sender,
    fails_receiver,
    /// The sender fails halfway, and the receiver succeeds.
    cuts_short,
  };

  struct State {
    int communicators = 0;  ///< Ever made.
    int ranks = 0;
    int buffers = 0;
    int hanging = 0;  ///< Transfers that ever did.
    int frees_on_loop = 0;
    /// What would hang real GPUs, or give the wrong bytes.
    Strings misuses;
  };

  /// For one member. `site.gpu` begins the name of each.
  std::shared_ptr<Gpus> gpus_at(Site site, bool has_nccl = true);

  /// Tells that this thread is a loop, which must never wait for a GPU.
  static void mark_loop();

  /// For the next transfer that both ranks begin.
  void inject(Fault fault);
  [[nodiscard]] State state() const;
  /// False if that takes too long.
  bool wait_until(const std::function<bool(const State&)>& holds) const;

 private:
  class Host;
  class Rank;
  struct Gpu {
    int kernels = 0;
    int frees = 0;
  };

  std::shared_ptr<void> allocate(std::size_t bytes, const std::string& gpu);

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  State state_;
  Fault fault_ = Fault::none;
  std::map<std::string, Gpu> gpus_;
  /// For each communicator, the rank that waits for the other.
  std::map<std::string, Rank*> waiting_;
};

}  // namespace roost::cluster::test
