// A connected socket as a KJ stream on a `Loop`.
#pragma once

#include <kj/async-io.h>
#include <sys/uio.h>

#include <cstdint>
#include <span>
#include <vector>

#include "protocol/loop.hpp"

namespace roost::protocol {

/// What is written to a peer that has gone is dropped, with no signal and no error. So its last
/// answers are still read, and the end of those tells that it has gone.
class SocketStream final : public kj::AsyncIoStream {
 public:
  /// `socket` is non-blocking.
  SocketStream(Loop& loop, kj::AutoCloseFd socket);
  ~SocketStream() { hang_up(); }

  kj::Promise<size_t> tryRead(void* buffer, size_t least, size_t most) override;
  kj::Promise<void> write(const void* buffer, size_t size) override;
  kj::Promise<void> write(kj::ArrayPtr<const kj::ArrayPtr<const kj::byte>> pieces) override;
  kj::Promise<void> whenWriteDisconnected() override { return kj::NEVER_DONE; }
  void shutdownWrite() override;

  /// One system call each, with its result and `errno`.
  ssize_t receive_some(void* buffer, size_t size);
  ssize_t send_some(std::span<iovec> pieces);

  /// The next byte, left unread; -1 if there will be none.
  kj::Promise<int> peek();

  /// Whether all that was written has reached the peer, so that closing would lose none of it.
  [[nodiscard]] bool delivered() const;

  /// Ends reading and writing, so that whatever uses the stream winds itself up.
  void hang_up();

  /// Passes a descriptor along with the next bytes written.
  void send_descriptor(kj::AutoCloseFd descriptor) { outgoing_ = kj::mv(descriptor); }

  /// Descriptors are dropped unseen, except for the last that arrives between these two calls.
  void expect_descriptor() { expecting_ = true; }
  kj::AutoCloseFd take_descriptor();

  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] bool is_local() const { return local_; }
  [[nodiscard]] std::uint64_t bytes_moved() const { return bytes_moved_; }
  [[nodiscard]] Loop& loop() { return loop_; }
  [[nodiscard]] Watch& watch() { return watch_; }

 private:
  kj::Promise<size_t> receive(char* buffer, size_t least, size_t most, size_t done);
  kj::Promise<void> send(std::vector<iovec> rest);

  Loop& loop_;
  kj::AutoCloseFd socket_;
  Watch watch_;
  bool local_ = false;
  bool expecting_ = false;
  kj::AutoCloseFd incoming_;
  kj::AutoCloseFd outgoing_;
  std::uint64_t bytes_moved_ = 0;
};

/// What messages travel on: a socket, or TLS over it.
struct Transport {
  SocketStream& socket;
  kj::Own<kj::AsyncIoStream> stream;  ///< Owns `socket`.
};

}  // namespace roost::protocol
