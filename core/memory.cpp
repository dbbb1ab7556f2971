// How much memory there is.
#include "core/memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace roost {

std::size_t usable_memory_bytes() {
  static const std::size_t bytes = [] {
    const auto physical = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
    std::size_t limit = 0;
    return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(physical, limit)
                                                               : physical;
  }();
  return bytes;
}

}  // namespace roost
