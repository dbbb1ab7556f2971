// Decides who gets in.
#include "protocol/gate.hpp"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>

#include "core/fail.hpp"
#include "protocol/unix_socket.hpp"

namespace roost::protocol {

Capacity Capacity::up_to(std::size_t connections) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  constexpr std::size_t least = Limits::reserved_descriptors + 16;
  if (files.rlim_cur < least) {
    fail(ErrorKind::exhausted,
         "a server needs {} file descriptors and may have {}; raise `ulimit -n`", least,
         files.rlim_cur);
  }
  // A stranger takes two, and strangers get at most half.
  const std::size_t spare = files.rlim_cur - Limits::reserved_descriptors;
  const std::size_t strangers = std::min(Limits::strangers, spare / 4);
  return {std::min(connections, spare - 2 * strangers), strangers};
}

Gate::Gate(std::string_view token, Seconds login_time, Capacity capacity)
    : token_(digest(token)), login_time_(login_time), capacity_(capacity) {}

// Digests have one length, so comparing them does not give away the token's.
Gate::Digest Gate::digest(std::string_view token) {
  Digest digest{};
  const auto* bytes = reinterpret_cast<const unsigned char*>(token.data());
  if (SHA256(bytes, token.size(), digest.data()) == nullptr) {
    fail(ErrorKind::internal, "OpenSSL cannot compute SHA-256");
  }
  return digest;
}

// The descriptor is a copy, since a failed handshake closes the stream before the pass goes.
Gate::Pass::Pass(Gate& gate, SocketStream& socket)
    : gate_(gate),
      socket_(own_descriptor(fcntl(socket.fd(), F_DUPFD_CLOEXEC, 0), "a descriptor")),
      timer_(socket.loop()
                 .after(gate.login_time_)
                 .then([this] { turn_away(); })
                 .eagerlyEvaluate(nullptr)) {
  // Refusing the newest instead would let idle strangers keep real clients out.
  if (gate_.strangers_.size() == gate_.capacity_.strangers) gate_.strangers_.front()->turn_away();
  gate_.strangers_.push_back(this);
}

Gate::Pass::~Pass() {
  if (admitted_) {
    --gate_.admitted_;
  } else {
    gate_.strangers_.remove(this);
  }
}

void Gate::Pass::admit() {
  if (admitted_) return;
  if (gate_.admitted_ == gate_.capacity_.admitted) {
    fail(ErrorKind::overloaded, "the server has {} clients, which is its limit", gate_.admitted_);
  }
  gate_.strangers_.remove(this);
  ++gate_.admitted_;
  admitted_ = true;
  timer_ = nullptr;
  socket_ = nullptr;
}

void Gate::Pass::admit(std::string_view token) {
  if (CRYPTO_memcmp(digest(token).data(), gate_.token_.data(), gate_.token_.size()) != 0) {
    fail(ErrorKind::denied, "the token is wrong");
  }
  admit();
}

void Gate::Pass::turn_away() {
  gate_.strangers_.remove(this);
  shutdown(socket_.get(), SHUT_RDWR);
}

}  // namespace roost::protocol
