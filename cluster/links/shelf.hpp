// The tensors that a member has on offer, and the work on their memory that the loop must not do.
#pragma once

#include <atomic>

#include "cluster/claims.hpp"
#include "cluster/links/offer.hpp"
#include "cluster/waiting.hpp"

namespace roost::cluster {

/// What `work` gives on another thread, however little it has to do.
template <class T>
Later<T> off_loop(Loop& loop, std::function<T()> work) {
  const auto result = std::make_shared<T>();
  const auto done = offload(loop, SIZE_MAX, [result, work = std::move(work)] { *result = work(); });
  co_await done;
  co_return std::move(*result);
}

class Shelf {
 public:
  explicit Shelf(Parts& parts) : parts_(parts) {}

  Offer add(const Caller& caller, std::uint64_t claim, AnyTensor tensor);
  /// Throws `unavailable` if the offer has ended.
  [[nodiscard]] AnyTensor find(const Offer& offer) const;

  [[nodiscard]] GpuTensor freed_off_loop(GpuTensor tensor) const;
  /// From now on memory is freed where it is dropped, since the loop may have gone.
  void close() { *is_open_ = false; }

 private:
  using Tensors = std::map<std::uint64_t, AnyTensor>;

  Parts& parts_;
  /// Shared with the claims, which may go last.
  std::shared_ptr<Tensors> tensors_ = std::make_shared<Tensors>();
  std::uint64_t offers_made_ = 0;
  std::shared_ptr<std::atomic<bool>> is_open_ = std::make_shared<std::atomic<bool>>(true);
};

}  // namespace roost::cluster
