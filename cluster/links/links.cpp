// Chooses the way by which a tensor travels, and carries those that take the members' connection.
#include "cluster/links/links.hpp"

#include "cluster/links/nccl_link.hpp"
#include "cluster/session.hpp"

namespace roost::cluster {
namespace {

struct Fetch {
  static constexpr const char* tag = "fetch";
  using Result = Tensor;
  Offer offer;
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Flow settle(Loop& loop, Later<AnyTensor> step, Deadline deadline, Later<AnyTensor> result) {
  bool is_late = false;
  const Loop::Alarm alarm = loop.at(deadline, [&] {
    is_late = true;
    result.fail(Error(ErrorKind::timeout, "a value has not arrived by its deadline"));
  });
  AnyTensor tensor;
  Failure failure;
  try {
    tensor = co_await step;
  } catch (...) {
    failure = current_error();
  }
  if (!is_late) failure ? result.fail(*failure) : result.set(std::move(tensor));
}

}  // namespace

class Links::Impl {
 public:
  explicit Impl(Parts& parts)
      : shelf(parts),
        parts_(parts),
        gpus_(parts.settings.gpus ? parts.settings.gpus : cuda_gpus()),
        nccl_(parts, *gpus_, shelf) {
    parts.peers.serve<Fetch>(
        [this](const Fetch& asked, const Caller&) { return give(asked.offer); });
  }

  Offer offer(Claim& claim, AnyTensor tensor) {
    const Caller self{parts_.name(), parts_.session.incarnation()};
    return shelf.add(self, claim.show_to(self.name), std::move(tensor));
  }

  Later<AnyTensor> fetch(Offer offer, std::optional<int> gpu, Deadline deadline) {
    // Work on a GPU cannot be called back, so it may go on after the caller has been answered.
    Later<AnyTensor> result;
    settle(parts_.loop, bring(std::move(offer), gpu, deadline), deadline, result);
    return result;
  }

  void close() {
    nccl_.close();
    shelf.close();
  }

  Shelf shelf;

 private:
  // NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
  Later<AnyTensor> bring(Offer offer, std::optional<int> gpu, Deadline deadline) {
    parts_.check(deadline);
    if (offer.node == parts_.name()) co_return co_await move_to(shelf.find(offer), gpu);
    if (offer.gpu && gpu && offer.bytes() > 0) {
      const auto direct = nccl_.receive(offer, *gpu, deadline);
      std::optional<GpuTensor> received = co_await direct;
      if (received) co_return std::move(*received);
      parts_.check(deadline);
    }
    const auto asked = parts_.peers.call(offer.node, Fetch{offer}, deadline);
    AnyTensor arrived = co_await asked;
    co_return co_await move_to(std::move(arrived), gpu);
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
  Later<Tensor> give(Offer offer) {
    const auto moved = move_to(shelf.find(offer), std::nullopt);
    co_return std::get<Tensor>(co_await moved);
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
  Later<AnyTensor> move_to(AnyTensor tensor, std::optional<int> gpu) {
    const auto* on_gpu = std::get_if<GpuTensor>(&tensor);
    if (on_gpu != nullptr ? gpu == on_gpu->gpu : !gpu) co_return std::move(tensor);
    const auto copied = off_loop<AnyTensor>(parts_.loop, [&]() -> AnyTensor {
      if (on_gpu == nullptr) return gpus_->to_gpu(std::get<Tensor>(tensor), *gpu);
      if (gpu) return gpus_->clone(*on_gpu, *gpu);
      return gpus_->to_host(*on_gpu);
    });
    AnyTensor copy = co_await copied;
    if (gpu) copy = shelf.freed_off_loop(std::get<GpuTensor>(std::move(copy)));
    co_return std::move(copy);
  }

  Parts& parts_;
  std::shared_ptr<Gpus> gpus_;
  NcclLink nccl_;
};

Links::Links(Parts& parts) : impl_(std::make_unique<Impl>(parts)) {}

Links::~Links() = default;

Offer Links::offer(const Caller& caller, std::uint64_t claim, AnyTensor tensor) {
  return impl_->shelf.add(caller, claim, std::move(tensor));
}

Offer Links::offer(Claim& claim, AnyTensor tensor) {
  return impl_->offer(claim, std::move(tensor));
}

Later<AnyTensor> Links::fetch(Offer offer, std::optional<int> gpu, Deadline deadline) {
  return impl_->fetch(std::move(offer), gpu, deadline);
}

GpuTensor Links::freed_off_loop(GpuTensor tensor) const {
  return impl_->shelf.freed_off_loop(std::move(tensor));
}

void Links::close() {
  impl_->close();
}

}  // namespace roost::cluster
