// A network that does all that cluster/network.hpp allows: it delays, reorders and loses calls.
#pragma once

#include <set>

#include "cluster/network.hpp"
#include "tests/cluster/simulation/world.hpp"

namespace roost::cluster::simulation {

class SimulatedNetwork;

struct Wires {
  /// Nothing gets from the first host to the second while they are in here.
  std::multiset<std::pair<int, int>> cuts;
  std::map<std::string, SimulatedNetwork*> listeners;
  Duration latency = 1ms;
  /// The chance that a call breaks its connection, on the way out or back.
  int loss_percent = 0;
};

class SimulatedNetwork final : public Network {
 public:
  SimulatedNetwork(Process& process, Wires& wires, std::string address)
      : process_(process), wires_(wires), address_(std::move(address)) {}

  [[nodiscard]] std::string address() const override { return address_; }
  void serve(Handler handler) override;
  Later<Packet> call(const std::string& address, std::uint64_t lane, Packet packet,
                     Deadline deadline) override;
  void drop(const std::string& address) override;
  void close() override;
  [[nodiscard]] std::uint64_t bytes_sent() const override { return 0; }
  [[nodiscard]] std::uint64_t bytes_received() const override { return 0; }

  /// Its peers hear of its end at once, as they do unless its whole machine has gone.
  void hang_up();

 private:
  struct Call {
    Later<Packet> answer;
    Loop::Alarm alarm;
  };
  struct Connection {
    std::string address;
    /// Null until it has been made.
    SimulatedNetwork* peer = nullptr;
    bool is_lost = false;
    Duration last_heard{};
    std::map<std::uint64_t, Call> calls;
    std::vector<Action> unsent;
  };
  using SharedConnection = std::shared_ptr<Connection>;
  /// Each tries to arrive, and says whether it is done with that.
  using Lane = std::deque<std::function<bool()>>;

  SharedConnection connection_to(const std::string& address);
  void connect(const SharedConnection& connection);
  void listen_for_silence(const SharedConnection& connection);
  void lose(const SharedConnection& connection);
  void send(const SharedConnection& connection, std::uint64_t call, std::uint64_t lane,
            const Packet& packet);
  void send_back(const SharedConnection& connection, std::uint64_t call, const Packet& packet);
  void flow(const std::shared_ptr<Lane>& lane, Duration delay);
  [[nodiscard]] bool reaches(const SimulatedNetwork& other) const;

  Process& process_;
  Wires& wires_;
  std::string address_;
  Handler handler_;
  bool is_closed_ = false;
  bool has_hung_up_ = false;
  std::uint64_t calls_made_ = 0;
  std::map<std::string, SharedConnection> connections_;
  std::map<std::pair<std::string, std::uint64_t>, std::shared_ptr<Lane>> lanes_;
};

}  // namespace roost::cluster::simulation
