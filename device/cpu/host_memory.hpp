// Slabs of host memory.
#pragma once

#include "device/buffer_pool.hpp"

namespace roost::cpu {

/// The memory of the machine, or of this process's container if that is less.
std::size_t usable_memory_bytes();

class HostMemory : public Driver {
 public:
  std::byte* allocate_slab(std::size_t bytes) override;
  void free_slab(std::byte* slab, std::size_t bytes) noexcept override;
};

}  // namespace roost::cpu
