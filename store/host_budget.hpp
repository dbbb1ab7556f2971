// The host memory that a node's devices share for `host` and `cached` data.
#pragma once

#include <atomic>
#include <memory>

#include "core/fail.hpp"

namespace roost {

class HostBudget {
 public:
  /// Gives its bytes back with its scope.
  using Reservation = std::shared_ptr<void>;

  explicit HostBudget(std::size_t budget_bytes) : budget_bytes_(budget_bytes) {}

  [[nodiscard]] Reservation reserve(std::size_t bytes) {
    std::size_t used = used_bytes_;
    do {
      if (bytes > budget_bytes_ - used) {
        fail(ErrorKind::exhausted,
             "the host has no room for {} more bytes; {} of its budget of {} are in use", bytes,
             used, budget_bytes_);
      }
    } while (!used_bytes_.compare_exchange_weak(used, used + bytes));
    return {this, [bytes](HostBudget* budget) { budget->used_bytes_ -= bytes; }};
  }

  [[nodiscard]] std::size_t budget_bytes() const { return budget_bytes_; }
  [[nodiscard]] std::size_t used_bytes() const { return used_bytes_; }

 private:
  std::size_t budget_bytes_;
  std::atomic<std::size_t> used_bytes_ = 0;
};

}  // namespace roost
