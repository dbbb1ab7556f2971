// One connection between two members: calls go one way, and replies the other.
#pragma once

#include <atomic>

#include "cluster/transport/framing.hpp"
#include "cluster/transport/reactor.hpp"

namespace roost::cluster::transport {

inline constexpr std::chrono::milliseconds tick_period{200};

/// It lives on the reactor's thread, but for its outbox and `flush`.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;

    /// Whether to welcome a connection whose hello has come. It may end others.
    virtual bool admit(const Connection& connection) = 0;
    virtual void arrived(std::shared_ptr<Connection> connection, std::vector<Message> messages) = 0;
    /// Once, and last.
    virtual void ended(std::shared_ptr<Connection> connection, std::string why) = 0;

    std::atomic<std::uint64_t> bytes_sent = 0;
    std::atomic<std::uint64_t> bytes_received = 0;
  };

  struct Hello {
    /// The same for all connections of one network to one address.
    std::string caller;
    /// Greater for a later one.
    std::uint64_t serial = 0;
  };

  /// To be accepted.
  Connection(Reactor& reactor, Owner& owner) : reactor_(reactor), owner_(owner) {}
  /// To be dialled.
  Connection(Reactor& reactor, Owner& owner, Hello hello)
      : reactor_(reactor), owner_(owner), is_accepted_(false), hello_(std::move(hello)) {}

  /// A TLS session takes milliseconds to make, so none is made until the socket is ready.
  void watch(Socket socket);
  void dial(const SocketAddress& address);
  /// Sends a heartbeat, or ends it if the peer has been silent for too long.
  void tick();
  /// Sends as much as the socket takes at once, and ends it.
  void finish(const std::string& why);
  void end(const std::string& why);

  /// On any thread: has what is in the outbox sent. A little is sent by the calling thread, which
  /// saves waking the reactor's.
  void flush();

  [[nodiscard]] bool is_accepted() const { return is_accepted_; }
  [[nodiscard]] bool is_open() const { return phase_ == Phase::open; }
  [[nodiscard]] const Hello& hello() const { return hello_; }

  /// Nothing leaves it before the peer has accepted this end's certificate.
  Outbox outbox;

 private:
  enum class Phase : std::uint8_t { connecting, shaking_hands, greeting, open, ended };

  void advance(bool is_readable);
  void step(bool is_readable, std::vector<Message>& arrived);
  void read(std::vector<Message>& arrived);
  void greet(const Message& first);
  void stage(Message message);
  bool write(std::size_t most_batches);

  Reactor& reactor_;
  Owner& owner_;
  const bool is_accepted_ = true;
  Hello hello_;
  std::shared_ptr<Watched> socket_;
  Inbox inbox_;
  std::size_t silent_ticks_ = 0;
  std::atomic<bool> is_advance_posted_ = false;
  std::atomic<bool> has_written_ = false;

  /// Guards the rest. Only the reactor's thread changes the phase.
  std::mutex mutex_;
  Phase phase_ = Phase::connecting;
  std::unique_ptr<Tls> tls_;
  /// Frames that have left the outbox, and that the socket has not yet taken.
  std::string staged_;
  bool can_write_ = true;
};

}  // namespace roost::cluster::transport
