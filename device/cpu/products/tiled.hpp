// What the kernels of products share: their routines, and how their items go to threads.
#pragma once

#include <algorithm>
#include <memory>
#include <new>

#include "device/cpu/compiled.hpp"
#include "device/cpu/products/routines.hpp"

namespace roost::cpu::products {

/// The size of pieces, a multiple of `unit` and at most about `most`, that cut `count` evenly.
inline Index even_piece(Index count, Index most, Index unit = 1) {
  return round_up(ceil_div(count, ceil_div(count, most)), unit);
}

/// A kernel whose work is a sequence of items. An item usually follows the one before it on one
/// thread, which can therefore keep what they share and fetch ahead.
class Tiled : public Compiled {
 protected:
  struct alignas(128) Thread {
    float* scratch;
    /// For the kernel to note what its scratch holds.
    Index holds = -1;
  };

  /// `work` counts multiplications. A little of it is done before another thread would wake.
  Tiled(unsigned workers, double work)
      : threads_(static_cast<Index>(std::clamp<double>(work / 100'000, 1, workers))),
        workers_(workers) {}

  /// Sizes the workspace: `shared` floats for all, then `scratch` floats for each thread.
  void set_items(Index items, Index scratch, Index shared = 0) {
    items_ = items;
    step_ = threads_ == workers_ ? 1 : ceil_div(items, threads_);
    if (step_ >= items) workers_ = 1;
    shared_ = round_up(shared, 64);
    scratch_ = round_up(scratch, 64);
    workspace_bytes = (shared_ + workers_ * scratch_) * sizeof(float) + workers_ * sizeof(Thread);
  }

  /// Calls `body(item, thread)` for each item.
  template <class Body>
  void for_each_item(Workers& workers, void* workspace, const Body& body) const {
    float* scratch = static_cast<float*>(workspace) + shared_;
    auto* threads = reinterpret_cast<Thread*>(scratch + workers_ * scratch_);
    for (Index i = 0; i < workers_; ++i) new (threads + i) Thread{scratch + i * scratch_};
    workers.run(items_, step_, [&](Index begin, Index end, unsigned worker) {
      for (Index item = begin; item < end; ++item) body(item, threads[worker]);
    });
  }

  /// As many as the work is worth.
  [[nodiscard]] Index threads() const { return threads_; }
  [[nodiscard]] const Routines& routines() const { return routines_; }

 private:
  Routines routines_ = best_routines();
  Index threads_, workers_;
  Index items_ = 0, step_ = 0;
  Index shared_ = 0, scratch_ = 0;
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
