// Typed calls between members. A message is a struct with a `tag` and a `Result`.
#pragma once

#include <any>
#include <deque>
#include <map>

#include "cluster/parts.hpp"
#include "core/pack.hpp"

namespace roost::cluster {

struct Caller {
  std::string name;
  Revision incarnation = 0;
  Deadline deadline;
};

/// A handler runs only once its member's view has caught up with the caller's, and only for a
/// caller that still holds its lease. What it throws reaches the caller, `Undone` as such.
class Peers {
 public:
  template <class Message>
  using Handler = std::function<Later<typename Message::Result>(Message, Caller)>;

  explicit Peers(Parts& parts);

  /// Begins to take calls.
  void start();

  template <class Message>
  void serve(Handler<Message> handler) {
    services_[Message::tag] = {handler, [handler](Unpacker& from, const Caller& caller) {
                                 return pack_result(handler(from.next<Message>(), caller));
                               }};
  }

  /// Throws as `Network::call` does, and also when the node loses its lease. The node may be this
  /// one. Tensors are shared, not copied.
  template <class Message>
  Later<typename Message::Result> call(const std::string& node, Message message, Deadline deadline,
                                       std::uint64_t lane = 0) {
    if (node == parts_.name()) {
      const auto& handler = std::any_cast<Handler<Message>&>(services_.at(Message::tag).typed);
      try {
        return handler(std::move(message), as_caller(deadline));
      } catch (const Undone& undone) {
        Later<typename Message::Result> refused;
        refused.fail(undone);
        return refused;
      }
    }
    Packet packet;
    Packer packer{open_call(node, Message::tag, deadline), &packet.bodies};
    packer.put(message);
    packet.head = std::move(packer.bytes);
    return unpack_result<typename Message::Result>(send(node, lane, std::move(packet), deadline));
  }

 private:
  struct Service {
    std::any typed;
    std::function<Later<Packet>(Unpacker&, const Caller&)> packed;
  };
  struct Envelope;
  struct Arrival {
    Packet packet;
    Network::Respond respond;
    Deadline time;
  };

  template <class Result>
  static Later<Packet> pack_result(Later<Result> handled) {  // NOLINT(*-value-param): it owns it
    const Result result = co_await handled;
    Packet packet;
    Packer packer{open_result(), &packet.bodies};
    packer.put(result);
    packet.head = std::move(packer.bytes);
    co_return packet;
  }

  template <class Result>
  static Later<Result> unpack_result(Later<Packet> sent) {  // NOLINT(*-value-param): it owns it
    const Packet packet = co_await sent;
    co_return read_result(packet).template next<Result>();
  }

  static std::string open_result();
  /// Throws a result that is a failure.
  static Unpacker read_result(const Packet& packet);
  [[nodiscard]] std::string open_call(const std::string& node, const char* tag,
                                      Deadline deadline) const;
  [[nodiscard]] Caller as_caller(Deadline deadline) const;
  Later<Packet> send(const std::string& node, std::uint64_t lane, Packet packet, Deadline deadline);
  Flow admit();
  Flow answer(Arrival arrival);
  void drop_the_dead();

  Parts& parts_;
  std::map<std::string, Service> services_;
  /// In order, those that wait for the view.
  std::deque<Arrival> arrivals_;
  bool is_admitting_ = false;
  /// The address and incarnation of each node that has been called.
  std::map<std::string, std::pair<std::string, Revision>> called_;
};

}  // namespace roost::cluster
