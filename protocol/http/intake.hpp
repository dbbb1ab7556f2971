// Finds where the heads and bodies of a connection's requests end.
//
// KJ-HTTP's own server keeps heads of 128 KiB from strangers, and before 1.4 it lets the sizes of
// bodies and chunks wrap around.
#pragma once

#include <kj/async-io.h>

#include <array>

#include "protocol/http/blocks.hpp"
#include "protocol/http/message.hpp"

namespace roost::protocol::http {

/// Its promises fail as DISCONNECTED at the end of the stream, and else with an `Error`.
class Intake {
 public:
  explicit Intake(kj::AsyncInputStream& stream) : stream_(stream) {}

  /// Valid until the next call.
  kj::Promise<kj::ArrayPtr<char>> read_head() { return read_through("\r\n\r\n"); }

  /// Gives other connections a turn after each part.
  kj::Promise<void> read_body(const Head& head, Blocks& body);

 private:
  kj::Promise<kj::ArrayPtr<char>> read_through(std::string_view ending);
  kj::Promise<void> read_bytes(std::size_t bytes, Blocks& body);
  kj::Promise<void> read_chunks(const Head& head, Blocks& body);
  kj::Promise<void> end_chunk();

  kj::AsyncInputStream& stream_;
  /// A small request comes in one read.
  std::array<char, 4 * Limits::stranger_bytes> buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace roost::protocol::http
