// What the kernels of products share: their routines, and how their items go to threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <new>

#include "device/cpu/compiled.hpp"
#include "device/cpu/products/routines.hpp"

namespace roost::cpu::products {

/// The size of pieces, a multiple of `unit` and at most about `most`, that cut `count` evenly.
inline Index even_piece(Index count, Index most, Index unit = 1) {
  return round_up(ceil_div(count, ceil_div(count, most)), unit);
}

/// A kernel whose work is a sequence of items.
///
/// Each thread has a stretch of its own, and helps with the others when that is done. So an item
/// usually follows the one before it on one core, which can keep what they share and fetch ahead.
class Tiled : public Compiled {
 protected:
  struct Thread {
    float* scratch;
    /// For the kernel to note what its scratch holds.
    Index holds = -1;
  };

  /// `work` counts multiplications. A little of it is done before another thread would wake.
  Tiled(unsigned threads, double work)
      : threads_(static_cast<Index>(std::clamp<double>(work / 100'000, 1, threads))) {}

  /// Sizes the workspace: `shared` floats for all, then `scratch` floats for each thread.
  void set_items(Index items, Index scratch, Index shared = 0) {
    items_ = items;
    threads_ = std::min(threads_, items);
    shared_ = round_up(shared, 64);
    scratch_ = round_up(scratch, 64);
    workspace_bytes = (shared_ + threads_ * scratch_) * sizeof(float) + threads_ * sizeof(Cursor);
  }

  /// Calls `body(item, thread)` for each item.
  template <class Body>
  void for_each_item(Workers& workers, void* workspace, const Body& body) const {
    float* scratch = static_cast<float*>(workspace) + shared_;
    auto* cursors = reinterpret_cast<Cursor*>(scratch + threads_ * scratch_);
    for (Index i = 0; i < threads_; ++i) new (cursors + i) Cursor{start_of(i)};
    const auto serve = [&](Index own) {
      Thread thread{scratch + own * scratch_};
      for (Index i = own; i < own + threads_; ++i) {
        std::atomic<Index>& next = cursors[i % threads_].next;
        const Index end = start_of(i % threads_ + 1);
        for (Index item = 0; next < end && (item = next++) < end;) body(item, thread);
      }
    };
    workers.run(threads_, 1, [&serve](std::size_t own, auto, auto) { serve(own); });
  }

  [[nodiscard]] Index threads() const { return threads_; }
  [[nodiscard]] const Routines& routines() const { return routines_; }

 private:
  struct alignas(128) Cursor {
    std::atomic<Index> next;
  };

  [[nodiscard]] Index start_of(Index thread) const { return items_ * thread / threads_; }

  Routines routines_ = best_routines();
  Index threads_;
  Index items_ = 0;
  Index shared_ = 0;
  Index scratch_ = 0;
};

/// Where a `Matmul` or `Conv` puts its result, in rows that are `row` apart.
template <class T = float>
OutputOf<T> output_of(Arguments arguments, Index row, kernel::Activation activation) {
  return {.values = static_cast<T*>(arguments[2]),
          .row = row,
          .bias = static_cast<const T*>(arguments[3]),
          .residual = static_cast<const T*>(arguments[4]),
          .activation = activation};
}

}  // namespace roost::cpu::products
