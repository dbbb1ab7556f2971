// The bounds of the wire protocol, which roost.capnp states for outside clients.
#pragma once

#include <cstddef>

namespace roost::protocol {

struct WireLimits {
  static constexpr std::size_t message_bytes = std::size_t{64} << 20;
  static constexpr std::size_t message_segments = 512;
  /// A list of empty structs takes no room in a message, and much once it is decoded.
  static constexpr std::size_t struct_list = 65'536;
  /// Tensors and strings that Roost puts in one message; the rest travel in chunks.
  static constexpr std::size_t inline_bytes = std::size_t{4} << 20;
  static constexpr std::size_t read_bytes = std::size_t{16} << 20;
  /// Uploads that one connection has begun and not used.
  static constexpr std::size_t uploads = 1024;
};

}  // namespace roost::protocol
