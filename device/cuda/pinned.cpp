// Host memory that a GPU reaches directly.
#include "device/cuda/pinned.hpp"

#include "roost/error.hpp"

namespace roost::cuda {
namespace {

/// Pinned pages cannot be swapped, so Roost takes few.
constexpr std::size_t budget_bytes = std::size_t{256} << 20;
/// Smaller replies arrive as soon through the driver's own staging.
constexpr std::size_t least_bytes = std::size_t{64} << 10;

}  // namespace

PinnedReplies::PinnedReplies(CUcontext context)
    : context_(context), pool_(*this, "pinned memory", budget_bytes) {}

Tensor PinnedReplies::tensor(DType dtype, Shape shape) {
  const std::size_t bytes = byte_size(dtype, shape);
  if (bytes < least_bytes) return {dtype, std::move(shape)};
  auto buffer = std::make_shared<Buffer>();
  try {
    const std::lock_guard lock(mutex_);
    *buffer = pool_.allocate(bytes);
  } catch (const Error&) {
    return {dtype, std::move(shape)};
  }
  const auto give_back = [buffer, self = shared_from_this()](void*) {
    const std::lock_guard lock(self->mutex_);
    *buffer = {};
  };
  return {dtype, std::move(shape), {buffer->data(), give_back}};
}

// Registered memory, unlike the driver's own, stays valid whatever becomes of the context.
std::byte* PinnedReplies::allocate_slab(std::size_t bytes) {
  std::byte* slab = HostMemory::allocate_slab(bytes);
  if (slab == nullptr || cuMemHostRegister(slab, bytes, 0) == CUDA_SUCCESS) return slab;
  HostMemory::free_slab(slab, bytes);
  return nullptr;
}

void PinnedReplies::free_slab(std::byte* slab, std::size_t bytes) noexcept {
  const ContextScope scope(context_);
  cuMemHostUnregister(slab);
  HostMemory::free_slab(slab, bytes);
}

}  // namespace roost::cuda
