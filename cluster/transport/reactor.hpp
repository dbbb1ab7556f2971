// CAF's multiplexer and TLS sessions, on a thread of their own.
//
// CAF's brokers are left out: their connects block, they wait for the multiplexer before every
// write, and they buffer without bound.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <thread>

#include "cluster/join_folder.hpp"
#include "cluster/transport/sockets.hpp"

namespace roost::cluster::transport {

/// One end of a connection on which both ends show a certificate of the cluster's authority. One
/// thread at a time may use it. Its calls throw `unavailable` when the connection has ended.
class Tls {
 public:
  virtual ~Tls() = default;

  /// Whether the handshake is over. If not, call again when the socket is readable.
  virtual bool shake_hands() = 0;
  /// Reads at most one record. With room for `record_bytes`, the rest is left in the socket.
  virtual std::size_t read(std::span<char> buffer) = 0;
  /// If it returns false, call again with the same bytes when the socket is writable.
  virtual bool write(std::string_view bytes) = 0;

  static constexpr std::size_t record_bytes = 16 << 10;
};

/// A descriptor that the reactor waits for. It is shut down and closed with its scope, which may
/// end inside its own callback.
class Watched {
 public:
  virtual ~Watched() = default;

  [[nodiscard]] virtual int descriptor() const = 0;
  virtual void wait_for(bool is_reading, bool is_writing) = 0;
};

/// But for `post` and `stop`, it and all that it makes are used only on its thread.
class Reactor {
 public:
  virtual ~Reactor() = default;

  /// In order. Does nothing after `stop`.
  virtual void post(std::function<void()> action) = 0;
  /// Runs what has been posted, by the end of which nothing may be watched.
  virtual void stop() = 0;

  /// At first it waits for reading. An error counts as readable.
  virtual std::shared_ptr<Watched> watch(Socket socket,
                                         std::function<void(bool is_readable)> ready) = 0;
  /// Ticks that the thread has missed count as one.
  virtual std::shared_ptr<Watched> every(std::chrono::milliseconds period,
                                         std::function<void()> tick) = 0;
  virtual std::unique_ptr<Tls> secure(int socket, bool is_accepted) = 0;
};

std::unique_ptr<Reactor> start_reactor(const JoinFolder& join);

}  // namespace roost::cluster::transport
