// Stands between a caller and a server on loopback, to break their connections in chosen ways.
#pragma once

#include <list>
#include <mutex>
#include <thread>

#include "cluster/transport/sockets.hpp"

namespace roost::cluster::test {

class Relay {
 public:
  /// What becomes of the connections that exist. Later ones pass.
  enum class Fault : std::uint8_t {
    none,
    /// Nothing is passed on, and nothing closed.
    frozen,
    /// The server's next bytes are lost, and the connection with them.
    loses_answer,
  };

  /// `target` is "HOST:PORT".
  explicit Relay(const std::string& target);

  [[nodiscard]] std::string address() const;
  void set(Fault fault);

 private:
  struct Pair {
    transport::Socket caller;
    transport::Socket server;
    Fault fault = Fault::none;
  };

  void turn();

  const transport::SocketAddress target_;
  const transport::Socket listener_;
  std::mutex mutex_;
  std::list<Pair> pairs_;
  std::jthread thread_;
};

/// A port on loopback, and its "HOST:PORT".
transport::Socket listen_on_loopback();
std::string address_of(const transport::Socket& listener);
/// These block, and so does the result.
transport::Socket connect_to(const transport::SocketAddress& address);
transport::Socket accept_one(const transport::Socket& listener);

}  // namespace roost::cluster::test
