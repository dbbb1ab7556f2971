// A member's listener and all its connections, between the reactor's thread and the loop.
#pragma once

#include "cluster/transport/connection.hpp"

namespace roost::cluster::transport {

/// It is used, and calls back, only on the loop.
class Switchboard final : private Connection::Owner {
 public:
  using Line = std::shared_ptr<Connection>;
  using Arrived = std::function<void(const Line&, Message)>;
  using Ended = std::function<void(const Line&, const std::string& why)>;

  Switchboard(Loop& loop, const JoinFolder& join, Socket listener, Arrived arrived, Ended ended);
  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;
  ~Switchboard() override { close(); }

  /// It takes messages at once. If it cannot be made, it ends.
  Line dial(const std::string& address);
  /// Messages that one turn of the loop sends on a line go out together.
  Outbox::Ticket send(const Line& line, Message message, std::uint64_t lane);
  void hang_up(const Line& line);
  /// Ends all lines, and calls back no more.
  void close();

  [[nodiscard]] const Connection::Owner& counts() const { return *this; }

 private:
  void connect(const Line& line, const HostPort& address);

  // These run on the reactor's thread.
  void accept();
  void tick();
  bool admit(const Connection& connection) override;
  void arrived(Line line, std::vector<Message> messages) override;
  void ended(Line line, std::string why) override;

  Loop& loop_;
  const Arrived arrived_;
  const Ended ended_;
  const std::string name_;
  std::uint64_t dialled_ = 0;
  std::vector<Line> unflushed_;
  bool is_closed_ = false;

  const std::unique_ptr<Reactor> reactor_;
  // These belong to its thread.
  std::shared_ptr<Watched> listener_;
  std::shared_ptr<Watched> ticker_;
  /// The oldest first.
  std::vector<Line> lines_;
};

}  // namespace roost::cluster::transport
