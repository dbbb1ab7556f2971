// Calls between the members of a cluster, as bytes. A simulation brings its own.
#pragma once

#include "cluster/loop.hpp"
#include "core/later.hpp"

namespace roost::cluster {

struct Packet {
  std::string head;
  /// Large values, which nobody changes any more. They arrive as lists of uint8, aligned for any
  /// type.
  std::vector<Tensor> bodies;
};

/// An `unavailable` after which it is certain that nothing was done, so that even a write may be
/// tried again.
class Undone : public Error {
 public:
  explicit Undone(const std::string& message) : Error(ErrorKind::unavailable, message) {}
};

/// It is used, and calls back, only on its member's loop.
class Network {
 public:
  using Respond = std::function<void(Packet)>;
  using Handler = std::function<void(Packet, Respond)>;

  virtual ~Network() = default;

  /// "HOST:PORT", for other members.
  [[nodiscard]] virtual std::string address() const = 0;
  /// Calls that come before this are refused.
  virtual void serve(Handler handler) = 0;

  /// Delivers at most once. Calls to one address on one `lane` other than 0 arrive in order, if at
  /// all. A large packet holds up no other lane, and no call on lane 0.
  ///
  /// Throws `Undone` if there is no connection and none can be made, `unavailable` as soon as it is
  /// lost or the peer has been silent for three seconds, and `timeout` at the deadline.
  virtual Later<Packet> call(const std::string& address, std::uint64_t lane, Packet packet,
                             Deadline deadline) = 0;

  /// Fails the calls to that address as `unavailable`, and forgets the connection.
  virtual void drop(const std::string& address) = 0;
  /// Likewise for all, and for later calls. It stops listening.
  virtual void close() = 0;

  [[nodiscard]] virtual std::uint64_t bytes_sent() const = 0;
  [[nodiscard]] virtual std::uint64_t bytes_received() const = 0;
};

}  // namespace roost::cluster
