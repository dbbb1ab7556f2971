// The faults that strike a simulated cluster at random, and an operator's changes to it.
#pragma once

#include "tests/cluster/simulation/cluster.hpp"

namespace roost::cluster::simulation {

/// Each fault ends by itself. It must outlive them.
class Faults {
 public:
  explicit Faults(Cluster& cluster) : cluster_(cluster), world_(cluster.world) {}

  /// Runs the world for that long, and until the last fault has ended.
  void strike_for(Duration time);

 private:
  using Fault = void (Faults::*)(int host, Duration time);

  void after(Duration time, Action action);
  void set_for(Duration time, int& percent, int value);
  void cut(int from, int to, Duration time);
  /// With 0 `tries`, until it is on record.
  void order(int host, NodeAction action, int tries);

  void kill(int host, Duration time);
  void stop(int host, Duration time);
  void kill_all(int host, Duration time);
  void pause(int host, Duration time);
  void isolate(int host, Duration time);
  void cut_wires(int host, Duration time);
  void lose_packets(int host, Duration time);
  void cut_from_etcd(int host, Duration time);
  void lose_etcd(int host, Duration time);
  void shake_etcd(int host, Duration time);
  void lag_watch(int host, Duration time);
  void fill(int host, Duration time);
  void stall_engine(int host, Duration time);
  void break_hardware(int host, Duration time);
  void add_node(int host, Duration time);
  void drain(int host, Duration time);
  void replace(int host, Duration time);

  Cluster& cluster_;
  World& world_;
  int unended_ = 0;
};

}  // namespace roost::cluster::simulation
