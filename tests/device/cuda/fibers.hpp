// Runs the threads of a GPU's block on one thread of the host.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>

namespace roost::test {

/// Each warp runs as far ahead of the others as it may, which shows up a missing barrier.
class Fibers {
 public:
  /// What a lane offers to its warp.
  using Offer = std::array<std::byte, 32>;

  Fibers();
  Fibers(const Fibers&) = delete;
  Fibers& operator=(const Fibers&) = delete;
  ~Fibers();

  /// Throws if some threads wait for others that have gone another way.
  void run(unsigned threads, bool backwards, const std::function<void()>& body);

  // For `body`.
  [[nodiscard]] const unsigned& thread() const;
  void wait_for_block();
  /// The offers of all 32 lanes.
  const Offer* trade(const void* offer, std::size_t bytes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace roost::test
