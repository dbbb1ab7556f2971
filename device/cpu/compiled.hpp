// A kernel that is ready to run on a CPU's threads.
#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <utility>

#include "device/compiler.hpp"
#include "device/cpu/workers.hpp"

namespace roost::cpu {

/// Keeps the first fault that any thread reports.
class Faults {
 public:
  void report(kernel::Fault fault) {
    if (!is_taken_.load(std::memory_order_relaxed) && !is_taken_.exchange(true)) first_ = fault;
  }

  /// Only while no kernel runs.
  std::optional<kernel::Fault> take() {
    return is_taken_.exchange(false) ? std::optional(first_) : std::nullopt;
  }

 private:
  std::atomic<bool> is_taken_ = false;
  kernel::Fault first_;
};

using Arguments = std::span<void* const>;

/// Everything that a CPU device compiles is one of these, packers too.
class Compiled : public kernel::Compiled {
 public:
  /// `workers` has the number of threads that the kernel was compiled for.
  virtual void run(Workers& workers, Arguments arguments, void* workspace,
                   Faults& faults) const = 0;
};

}  // namespace roost::cpu
