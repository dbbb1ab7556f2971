// Tensors whose memory may go back to the system while they are being copied.
#include "core/expendable.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace roost {
namespace {

struct PrivateOwner {
  std::shared_ptr<void> owner;

  void operator()(void* /*data*/) const {}
};

}  // namespace

Tensor as_private(Tensor tensor) {
  return {tensor.dtype(), tensor.shape(), {tensor.data(), PrivateOwner{tensor.owner()}}};
}

bool is_expendable(const Tensor& tensor) {
  return tensor.owner().use_count() == 1 &&
         std::get_deleter<PrivateOwner>(tensor.owner()) != nullptr;
}

// `free` would not do: it cannot give back a part, and it keeps most blocks for later.
void discard_front(const Tensor& tensor, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* first = tensor.owner().get();
  if (std::align(page, page, first, bytes) == nullptr) return;
  madvise(first, bytes / page * page, MADV_DONTNEED);
}

}  // namespace roost
