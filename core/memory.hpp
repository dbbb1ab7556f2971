// How much memory there is.
#pragma once

#include <cstddef>

namespace roost {

/// The memory of the machine, or of this process's container if that is less.
std::size_t usable_memory_bytes();

}  // namespace roost
