// The members' network, on CAF's network layer and TLS in both directions.
#include "cluster/caf_network.hpp"

#include <unistd.h>

#include <map>

#include "cluster/transport/switchboard.hpp"
#include "core/machine.hpp"

namespace roost::cluster {
namespace {

using transport::Kind;
using transport::Message;
using Line = transport::Switchboard::Line;

class CafNetwork final : public Network {
 public:
  CafNetwork(Loop& loop, const JoinFolder& join, transport::Socket listener, std::string address)
      : loop_(loop),
        address_(std::move(address)),
        switchboard_(
            loop, join, std::move(listener),
            [this](const Line& line, Message message) {
              line->is_accepted() ? answer(line, std::move(message)) : settle(std::move(message));
            },
            [this](const Line& line, const std::string& why) { lose(line, why); }) {}

  [[nodiscard]] std::string address() const override { return address_; }
  void serve(Handler handler) override { handler_ = std::move(handler); }

  Later<Packet> call(const std::string& address, std::uint64_t lane, Packet packet,
                     Deadline deadline) override {
    Later<Packet> reply;
    if (!*is_open_) {
      reply.fail(Undone(fmt::format("cannot reach the node at {}: {}", address, closing)));
      return reply;
    }
    Line& line = lines_[address];
    if (!line) line = switchboard_.dial(address);
    const std::uint64_t id = ++calls_made_;
    calls_[id] = {address, line, switchboard_.send(line, {Kind::call, id, std::move(packet)}, lane),
                  reply, loop_.at(deadline, [this, id] { time_out(id); })};
    return reply;
  }

  void drop(const std::string& address) override {
    const auto entry = lines_.find(address);
    if (entry == lines_.end()) return;
    const Line line = entry->second;
    switchboard_.hang_up(line);
    lose(line, "it is taken to be down");
  }

  void close() override {
    *is_open_ = false;
    switchboard_.close();
    while (!lines_.empty()) lose(Line(lines_.begin()->second), closing);
  }

  [[nodiscard]] std::uint64_t bytes_sent() const override {
    return switchboard_.counts().bytes_sent;
  }
  [[nodiscard]] std::uint64_t bytes_received() const override {
    return switchboard_.counts().bytes_received;
  }

 private:
  struct Call {
    std::string address;
    Line line;
    transport::Outbox::Ticket ticket;
    Later<Packet> reply;
    Loop::Alarm deadline;
  };

  static constexpr const char* closing = "this node is closing";

  void answer(const Line& line, Message call) {
    if (call.is_too_large || !handler_) {
      switchboard_.send(line, {call.is_too_large ? Kind::no_room : Kind::refusal, call.id}, 0);
      return;
    }
    // Copies of the function share this, so that only the first response counts.
    const auto unanswered = std::make_shared<std::weak_ptr<transport::Connection>>(line);
    handler_(std::move(call.packet),
             [this, unanswered, id = call.id, is_open = std::weak_ptr(is_open_)](Packet reply) {
               const Line to = std::exchange(*unanswered, {}).lock();
               if (to && !is_open.expired() && *is_open_)
                 switchboard_.send(to, {Kind::reply, id, std::move(reply)}, 0);
             });
  }

  void settle(Message message) {
    const auto entry = calls_.extract(message.id);
    if (!entry) return;
    const auto& [address, line, ticket, reply, deadline] = entry.mapped();
    entry.mapped().deadline = nullptr;
    if (message.kind == Kind::refusal) {
      reply.fail(Undone(fmt::format("the node at {} is not ready", address)));
    } else if (message.kind == Kind::no_room) {
      reply.fail(Error(ErrorKind::exhausted,
                       fmt::format("the node at {} has no memory for the request", address)));
    } else if (message.is_too_large) {
      reply.fail(Error(ErrorKind::unavailable,
                       fmt::format("there is no memory for the reply of the node at {}", address)));
    } else {
      reply.set(std::move(message.packet));
    }
  }

  void time_out(std::uint64_t id) {
    const Call call = std::move(calls_.extract(id).mapped());
    call.line->outbox.withdraw(call.ticket);
    call.reply.fail(Error(ErrorKind::timeout,
                          fmt::format("the node at {} did not answer in time", call.address)));
  }

  void lose(const Line& line, const std::string& why) {
    std::erase_if(lines_, [&](const auto& entry) { return entry.second == line; });
    // All are taken out first, since whoever awaits one may call again. Withdrawing the last first
    // leaves no gap in a lane.
    std::vector<std::pair<Call, bool>> lost;
    for (auto entry = calls_.end(); entry != calls_.begin();) {
      if ((--entry)->second.line != line) continue;
      const bool is_unsent = line->outbox.withdraw(entry->second.ticket);
      lost.emplace_back(std::move(entry->second), is_unsent);
      entry = calls_.erase(entry);
    }
    for (; !lost.empty(); lost.pop_back()) {
      const auto& [call, is_unsent] = lost.back();
      if (is_unsent) {
        call.reply.fail(Undone(fmt::format("cannot reach the node at {}: {}", call.address, why)));
      } else {
        call.reply.fail(Error(ErrorKind::unavailable,
                              fmt::format("lost the node at {}: {}", call.address, why)));
      }
    }
  }

  Loop& loop_;
  const std::string address_;
  Handler handler_;
  /// Shared, since a `Respond` may outlive the network.
  const std::shared_ptr<bool> is_open_ = std::make_shared<bool>(true);
  /// By address.
  std::map<std::string, Line> lines_;
  std::map<std::uint64_t, Call> calls_;
  std::uint64_t calls_made_ = 0;
  transport::Switchboard switchboard_;
};

/// Many machines know their own name as a loopback address, which is not what it means to others.
bool means_loopback(const std::string& host) {
  const auto numeric = transport::numeric_address({host});
  return numeric ? numeric->is_loopback() : host == "localhost";
}

transport::Socket listen_at(const HostPort& address, const JoinFolder& join) try {
  transport::SocketAddress local = transport::resolve(address);
  if (local.is_loopback() && !means_loopback(address.host) && !means_loopback(join.etcd_host()))
    local = transport::resolve({"0.0.0.0", address.port});
  return transport::listen_at(local);
} catch (const Error& error) {
  fail(error.kind(), "cannot listen for other nodes at {}: {}", to_string(address), error.what());
}

}  // namespace

std::unique_ptr<Network> open_network(Loop& loop, const JoinFolder& join,
                                      const std::string& peer_address) {
  HostPort address = !peer_address.empty()              ? parse_host_port(peer_address)
                     : means_loopback(join.etcd_host()) ? HostPort{"127.0.0.1"}
                                                        : HostPort{this_host_name()};
  if (address.host == "0.0.0.0" || address.host == "::")
    invalid("the peer address must be one at which other nodes reach this one, not {}",
            address.host);
  transport::Socket listener = listen_at(address, join);
  address.port = transport::port_of(listener);
  return std::make_unique<CafNetwork>(loop, join, std::move(listener), to_string(address));
}

}  // namespace roost::cluster
