// A device for tests, on which the mistakes that only a GPU would show fail without one.
#pragma once

#include "device/device.hpp"

namespace roost {

/// Wraps the CPU. It does no work until someone waits, its memory faults when the host touches it,
/// and new and returned buffers hold poison.
///
/// It fails for good, as a GPU does after a faulty kernel, once it is given a tensor whose bytes
/// are the text "fail this device": from then on every wait and every upload is `unavailable`.
std::unique_ptr<Device> open_deferred(const DeviceOptions& options);

}  // namespace roost
