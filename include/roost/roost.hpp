// Roost's C++ interface: open an embedded node, or connect to a running one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "roost/client.hpp"
#include "roost/graph_builder.hpp"
#include "roost/limits.hpp"
#include "roost/onnx.hpp"

namespace roost {

struct OpenOptions {
  /// Such as {"cuda:0"} or {"cpu:0", "cpu:1"}. By default every GPU, else the CPU.
  Strings devices;
  /// The most bytes to take on each device. By default four fifths of what is free on a GPU, and
  /// half of the machine's memory for the CPU devices together.
  std::optional<std::uint64_t> device_memory;
  /// The most bytes of `host` and `cached` data. By default two fifths of the machine's memory.
  std::optional<std::uint64_t> host_memory;
  /// Makes the node a member of a cluster. It is the folder that was given to `roost up`, or a copy
  /// of the folder "join" in that.
  std::string join;
  /// The member's name. By default the one that its data folder has had, else a new one.
  std::string name;
  /// "HOST" or "HOST:PORT", at which other members reach it. By default a free port, on loopback if
  /// etcd is there, and else at this machine's name.
  std::string peer_address;
};

/// Starts a node in this process, with its data in a folder or, for ":memory:", on no disk.
Client open(const std::string& data, const OpenOptions& options = {});

struct ConnectOptions {
  /// For TCP. By default the value of ROOST_TOKEN.
  std::optional<std::string> token;
  /// A PEM file of the authorities to trust, instead of the system's. By default ROOST_CA.
  std::optional<std::string> ca;
  /// For logging in over TCP, which also ends at `Limits::connect_time`. See `CallOptions`.
  Seconds timeout = Limits::default_timeout;
  std::function<bool()> interrupted;
};

/// Connects to "unix:PATH" or "HOST:PORT", by default to this user's local node. A client of a
/// cluster moves to another node when its own dies. Commas separate addresses to try in turn.
Client connect(const std::string& address = "", const ConnectOptions& options = {});

/// Writes every object of a backup, or of a lone node's data folder, through `client`, and returns
/// how many there were. `progress` is told the bytes sent so far, and may throw to give up.
std::uint64_t restore(const Client& client, const std::filesystem::path& folder,
                      const std::function<void(std::uint64_t)>& progress = {});

/// The names of all that a graph may use, in order.
Strings operators();

}  // namespace roost
