// Slabs of host memory.
#pragma once

#include "device/buffer_pool.hpp"

namespace roost::cpu {

class HostMemory : public Driver {
 public:
  std::byte* allocate_slab(std::size_t bytes) override;
  void free_slab(std::byte* slab, std::size_t bytes) noexcept override;
};

}  // namespace roost::cpu
