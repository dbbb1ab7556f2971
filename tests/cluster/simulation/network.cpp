// A network that does all that cluster/network.hpp allows: it delays, reorders and loses calls.
#include "tests/cluster/simulation/network.hpp"

namespace roost::cluster::simulation {
namespace {

constexpr Duration longest_silence = 3s;
constexpr Duration resend_time = 200ms;
/// A packet may arrive long after its sender has given it up, or died.
constexpr Duration packet_life = 8s;

}  // namespace

void SimulatedNetwork::serve(Handler handler) {
  handler_ = std::move(handler);
  if (!process_.is_dead) wires_.listeners[address_] = this;
}

bool SimulatedNetwork::reaches(const SimulatedNetwork& other) const {
  return !wires_.cuts.contains({process_.host, other.process_.host});
}

Later<Packet> SimulatedNetwork::call(const std::string& address, std::uint64_t lane, Packet packet,
                                     Deadline deadline) {
  Later<Packet> answer;
  if (is_closed_ || process_.is_dead) {
    answer.fail(Undone("the network is closed"));
    return answer;
  }
  const SharedConnection connection = connection_to(address);
  const std::uint64_t call = ++calls_made_;
  const auto give_up = [connection, call] {
    connection->calls.extract(call).mapped().answer.fail(Error(ErrorKind::timeout, "no answer"));
  };
  connection->calls[call] = {answer, process_.at(deadline, give_up)};
  const Action sending = [=, this] { send(connection, call, lane, packet); };
  connection->peer != nullptr ? sending() : connection->unsent.push_back(sending);
  return answer;
}

SimulatedNetwork::SharedConnection SimulatedNetwork::connection_to(const std::string& address) {
  SharedConnection& connection = connections_[address];
  if (!connection) {
    connection = std::make_shared<Connection>(Connection{address});
    connection->last_heard = process_.world.now();
    process_.deliver(Process::Inbox::network, process_.world.delay(wires_.latency),
                     [this, connection] { connect(connection); });
    listen_for_silence(connection);
  }
  return connection;
}

void SimulatedNetwork::connect(const SharedConnection& connection) {
  if (connection->is_lost) return;
  const auto found = wires_.listeners.find(connection->address);
  if (found == wires_.listeners.end() || process_.is_dead) return lose(connection);
  SimulatedNetwork& peer = *found->second;
  if (!reaches(peer) || !peer.reaches(*this) || peer.process_.is_paused() ||
      peer.process_.is_dead) {
    return process_.deliver(Process::Inbox::network, resend_time,
                            [this, connection] { connect(connection); });
  }
  connection->peer = &peer;
  for (const Action& sending : std::exchange(connection->unsent, {})) sending();
}

void SimulatedNetwork::listen_for_silence(const SharedConnection& connection) {
  if (connection->is_lost) return;
  const SimulatedNetwork* peer = connection->peer;
  if (peer != nullptr && reaches(*peer) && peer->reaches(*this)) {
    if (peer->has_hung_up_) return lose(connection);
    if (!peer->process_.is_paused() && !peer->process_.is_dead) {
      connection->last_heard = process_.world.now();
    }
  }
  if (process_.world.now() >= connection->last_heard + longest_silence) return lose(connection);
  process_.deliver(Process::Inbox::network, 500ms,
                   [this, connection] { listen_for_silence(connection); });
}

void SimulatedNetwork::lose(const SharedConnection& connection) {
  if (std::exchange(connection->is_lost, true)) return;
  connection->unsent.clear();
  for (auto& [number, call] : std::exchange(connection->calls, {})) {
    process_.post([answer = call.answer, was_sent = connection->peer != nullptr] {
      was_sent ? answer.fail(Error(ErrorKind::unavailable, "the connection was lost"))
               : answer.fail(Undone("no connection could be made"));
    });
  }
  connections_.extract(connection->address);
}

void SimulatedNetwork::send(const SharedConnection& connection, std::uint64_t call,
                            std::uint64_t lane, const Packet& packet) {
  World& world = process_.world;
  const auto arrive = [=, this, &world, end = world.now() + packet_life] {
    SimulatedNetwork& peer = *connection->peer;
    if (world.chance(wires_.loss_percent)) {
      process_.deliver(Process::Inbox::network, {}, [this, connection] { lose(connection); });
      return true;
    }
    if ((connection->is_lost || process_.is_dead) && world.chance(20)) return true;
    if (!reaches(peer)) return world.now() >= end;
    peer.process_.deliver(Process::Inbox::network, {}, [=, this, &peer] {
      if (peer.is_closed_ || peer.process_.is_dead) return;
      peer.handler_(packet, [=, this, &peer](const Packet& answer) {
        if (!peer.is_closed_ && !peer.process_.is_dead) send_back(connection, call, answer);
      });
    });
    return true;
  };
  std::shared_ptr<Lane>& queue = lanes_[{connection->address, lane}];
  if (!queue || lane == 0) queue = std::make_shared<Lane>();
  queue->emplace_back(arrive);
  if (queue->size() == 1) flow(queue, world.delay(wires_.latency));
}

void SimulatedNetwork::flow(const std::shared_ptr<Lane>& lane, Duration delay) {
  process_.world.after(delay, [this, lane] {
    if (!lane->front()()) return flow(lane, resend_time);
    lane->pop_front();
    if (!lane->empty()) flow(lane, process_.world.delay(wires_.latency / 4));
  });
}

void SimulatedNetwork::send_back(const SharedConnection& connection, std::uint64_t call,
                                 const Packet& packet) {
  World& world = process_.world;
  const bool is_cut = !connection->peer->reaches(*this);
  process_.deliver(Process::Inbox::network, is_cut ? resend_time : world.delay(wires_.latency),
                   [=, this, &world] {
                     if (!connection->calls.contains(call)) return;
                     if (is_cut) return send_back(connection, call, packet);
                     if (world.chance(wires_.loss_percent)) return lose(connection);
                     const Later<Packet> answer = connection->calls.extract(call).mapped().answer;
                     answer.set(packet);
                   });
}

void SimulatedNetwork::drop(const std::string& address) {
  const auto found = connections_.find(address);
  if (found != connections_.end()) lose(SharedConnection(found->second));
}

void SimulatedNetwork::hang_up() {
  has_hung_up_ = true;
  std::erase_if(wires_.listeners, [this](const auto& listener) { return listener.second == this; });
  for (const auto& [address, other] : wires_.listeners) {
    const auto found = other->connections_.find(address_);
    if (found == other->connections_.end() || !reaches(*other)) continue;
    other->process_.deliver(
        Process::Inbox::network, process_.world.delay(wires_.latency),
        [other = other, connection = found->second] { other->lose(connection); });
  }
}

void SimulatedNetwork::close() {
  is_closed_ = true;
  if (!process_.is_dead) hang_up();
  while (!connections_.empty()) drop(std::string(connections_.begin()->first));
}

}  // namespace roost::cluster::simulation
