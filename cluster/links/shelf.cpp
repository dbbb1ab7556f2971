// The tensors that a member has on offer.
#include "cluster/links/shelf.hpp"

#include <thread>

#include "cluster/session.hpp"

namespace roost::cluster {

Offer Shelf::add(const Caller& caller, std::uint64_t claim, AnyTensor tensor) {
  Offer offer{parts_.name(), parts_.session.incarnation(), ++offers_made_};
  if (auto* on_gpu = std::get_if<GpuTensor>(&tensor)) {
    *on_gpu = freed_off_loop(std::move(*on_gpu));
    offer.dtype = on_gpu->dtype;
    offer.shape = on_gpu->shape;
    offer.gpu = on_gpu->gpu;
  } else {
    offer.dtype = std::get<Tensor>(tensor).dtype();
    offer.shape = std::get<Tensor>(tensor).shape();
  }
  tensors_->emplace(offer.number, std::move(tensor));
  const auto withdraw = [tensors = tensors_, number = offer.number](void*) {
    tensors->erase(number);
  };
  parts_.claims.keep(caller, claim, {nullptr, withdraw});
  return offer;
}

AnyTensor Shelf::find(const Offer& offer) const {
  const auto found = tensors_->find(offer.number);
  if (found == tensors_->end() || offer.incarnation != parts_.session.incarnation()) {
    fail(ErrorKind::unavailable, "node {} no longer has a value that it offered", offer.node);
  }
  return found->second;
}

GpuTensor Shelf::freed_off_loop(GpuTensor tensor) const {
  void* const address = tensor.data.get();
  auto release = [&loop = parts_.loop, thread = std::this_thread::get_id(), is_open = is_open_,
                  memory = std::move(tensor.data)](void*) mutable {
    if (std::this_thread::get_id() == thread && *is_open) {
      loop.offload([memory = std::move(memory)] {}, [] {});
    }
    memory = nullptr;
  };
  tensor.data = {address, std::move(release)};
  return tensor;
}

}  // namespace roost::cluster
