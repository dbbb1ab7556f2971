// Threads that leave a host's signals to the host.
#pragma once

#include <functional>
#include <thread>

namespace roost {

/// It has every signal blocked but those of faults. `name` has at most 15 bytes.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace roost
