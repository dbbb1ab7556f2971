// A connected socket as a KJ stream on a `Loop`.
#include "protocol/socket_stream.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>
#include <vector>

namespace roost::protocol {
namespace {

kj::Exception disconnected() {
  return {kj::Exception::Type::DISCONNECTED, __FILE__, __LINE__,
          kj::heapString(std::system_category().message(errno).c_str())};
}

class SocketStream final : public kj::AsyncIoStream {
 public:
  SocketStream(Loop& loop, kj::AutoCloseFd socket)
      : loop_(loop), socket_(kj::mv(socket)), watch_(loop, socket_.get()) {
    // With room for several chunks, both sides copy at once. The kernel may grant less.
    const int buffer_bytes = 1 << 20;
    ::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
  }

  // Closing would not tell the peer, if a forked child of the host has the descriptor too.
  ~SocketStream() { shutdown(socket_.get(), SHUT_RDWR); }

  kj::Promise<size_t> tryRead(void* buffer, size_t least, size_t most) override {
    return loop_.next_round().then(
        [=, this] { return receive(static_cast<char*>(buffer), least, most, 0); });
  }

  kj::Promise<void> write(const void* buffer, size_t size) override {
    return send({{const_cast<void*>(buffer), size}});
  }

  kj::Promise<void> write(kj::ArrayPtr<const kj::ArrayPtr<const kj::byte>> pieces) override {
    std::vector<iovec> rest;
    rest.reserve(pieces.size());
    for (auto piece : pieces) rest.push_back({const_cast<kj::byte*>(piece.begin()), piece.size()});
    return send(std::move(rest));
  }

  kj::Promise<void> whenWriteDisconnected() override { return kj::NEVER_DONE; }
  void shutdownWrite() override { shutdown(socket_.get(), SHUT_WR); }

 private:
  kj::Promise<size_t> receive(char* buffer, size_t least, size_t most, size_t done) {
    while (done < least) {
      const ssize_t count = recv(socket_.get(), buffer + done, most - done, 0);
      if (count == 0) break;
      if (count < 0) {
        if (errno != EAGAIN) return disconnected();
        return watch_.readable().then([=, this] { return receive(buffer, least, most, done); });
      }
      done += count;
    }
    return done;
  }

  kj::Promise<void> send(std::vector<iovec> rest) {
    while (!rest.empty()) {
      const msghdr message{.msg_iov = rest.data(),
                           .msg_iovlen = std::min<size_t>(rest.size(), IOV_MAX)};
      const ssize_t count = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
      if (count < 0) {
        if (errno != EAGAIN) return disconnected();
        return watch_.writable().then(
            [this, rest = std::move(rest)]() mutable { return send(std::move(rest)); });
      }
      auto sent = static_cast<size_t>(count);
      auto piece = rest.begin();
      for (; piece != rest.end() && piece->iov_len <= sent; ++piece) sent -= piece->iov_len;
      if (sent > 0) *piece = {static_cast<char*>(piece->iov_base) + sent, piece->iov_len - sent};
      rest.erase(rest.begin(), piece);
    }
    return kj::READY_NOW;
  }

  Loop& loop_;
  kj::AutoCloseFd socket_;
  Watch watch_;
};

}  // namespace

kj::Own<kj::AsyncIoStream> socket_stream(Loop& loop, kj::AutoCloseFd socket) {
  return kj::heap<SocketStream>(loop, kj::mv(socket));
}

}  // namespace roost::protocol
