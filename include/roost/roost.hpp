// Roost's C++ interface: open an embedded node, or connect to a running one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "roost/client.hpp"
#include "roost/limits.hpp"

namespace roost {

struct OpenOptions {
  /// Such as {"cuda:0"} or {"cpu:0", "cpu:1"}. By default every GPU, else the CPU.
  Strings devices;
  /// The most bytes to take on each device.
  std::optional<std::uint64_t> device_memory;
};

/// Starts a node in this process. `data` must be ":memory:"; a folder is `unsupported`.
Client open(const std::string& data, const OpenOptions& options = {});

/// Connects to "unix:PATH", by default to this user's local node.
Client connect(const std::string& address = "");

}  // namespace roost
