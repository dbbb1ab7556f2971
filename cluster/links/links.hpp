// How tensors travel between members: one offers a tensor, and any may fetch it.
#pragma once

#include "cluster/claims.hpp"
#include "cluster/links/offer.hpp"

namespace roost::cluster {

class Links {
 public:
  explicit Links(Parts& parts);
  ~Links();

  /// Keeps `tensor`, which is no view and which nobody changes any more, until a claim of the
  /// caller's ends. Nothing is copied.
  Offer offer(const Caller& caller, std::uint64_t claim, AnyTensor tensor);
  /// Likewise, under a claim of this member's.
  Offer offer(Claim& claim, AnyTensor tensor);

  /// All of the tensor, on that GPU of this member's, or else on its host. It may share its
  /// elements with the offered one, so it must not be changed.
  ///
  /// Throws `unavailable` if the offer has ended or its node cannot be reached, `exhausted` if
  /// there is no room, and `timeout` at the deadline.
  Later<AnyTensor> fetch(Offer offer, std::optional<int> gpu, Deadline deadline);

  /// To free a GPU's memory waits for that GPU. The result may be dropped on the loop all the same,
  /// as may what is offered or fetched.
  [[nodiscard]] GpuTensor freed_off_loop(GpuTensor tensor) const;

  /// For a member that is closing.
  void close();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace roost::cluster
