// What `roost up` remembers of a cluster: its hosts, and the processes that belong on each.
#pragma once

#include <filesystem>
#include <optional>

#include "roost/client.hpp"

namespace roost::cluster::launch {

/// What the operator asks of each node of a host. What is unset is shared out, or has a default.
struct Settings {
  Strings devices;
  std::optional<std::uint64_t> device_memory;
  std::optional<std::uint64_t> host_memory;
  std::optional<std::uint64_t> threads;
  /// Those of the host's first node, for clients over TCP, for HTTP and for other nodes. The other
  /// nodes' count up from there. 0 picks free ones.
  std::optional<std::uint16_t> port;
  std::optional<std::uint16_t> http_port;
  std::optional<std::uint16_t> peer_port;
  /// For etcd's clients. Its members use the next.
  std::optional<std::uint16_t> etcd_port;

  /// Takes over whatever is set there.
  void overlay(const Settings& other);
};

/// What a host had to share when it last ran no node.
struct Machine {
  Strings gpus;
  /// The least that one of them would give a lone node.
  std::uint64_t gpu_bytes = 0;
  std::uint64_t memory_bytes = 0;
  std::uint64_t cores = 0;
};

struct PlannedNode {
  std::string name;
  /// Decides its share of the host and its port. A new node takes over a forgotten one's.
  std::size_t slot = 0;
  /// 0 for one that it does not open, or picks by itself.
  std::uint16_t port = 0;
  std::uint16_t http_port = 0;
  std::uint16_t peer_port = 0;
  /// The cluster has listed it, so it may hold data.
  bool has_joined = false;
};

struct EtcdMember {
  std::string name;
  std::uint16_t client_port = 0;
  std::uint16_t peer_port = 0;
  bool has_served = false;
};

struct Host {
  /// As `ssh` or `srun` knows it.
  std::string name;
  /// At which the other hosts and clients reach it.
  std::string address;
  std::string folder;
  std::string program;
  std::string etcd_program = "etcd";
  /// For `ssh`, before the host's name.
  Strings ssh_options;
  Settings settings;
  Machine machine;
  std::optional<EtcdMember> etcd;
  std::vector<PlannedNode> nodes;
  /// The file of hosts names it no longer, so nothing is started there.
  bool is_left_out = false;

  [[nodiscard]] Strings node_names() const;
  /// Those, and its member of etcd.
  [[nodiscard]] Strings process_names() const;
  [[nodiscard]] std::string etcd_url() const;
  [[nodiscard]] std::string etcd_peer_url() const;
};

/// How a command is run on a host. Nothing else differs.
enum class Reach : std::uint8_t { local, ssh, srun };

struct Plan {
  std::string id;
  Reach reach = Reach::local;
  /// The Slurm job of the latest `up`.
  std::string job;
  /// Its hosts are those of that job, and no file's.
  bool follows_job = false;
  std::vector<Host> hosts;
  /// The URLs of the operator's own etcd.
  Strings own_etcd;
  bool trusted_fabric = false;
  double repair_after_seconds = 30;
  /// No name is given twice, so a forgotten node is never taken for a new one.
  std::uint64_t names_given = 0;

  [[nodiscard]] Strings etcd_urls() const;
  /// From then on its members stay where they are.
  [[nodiscard]] bool has_etcd_served() const;
  /// Only such an etcd can change its ports and its host.
  [[nodiscard]] bool has_lone_etcd() const;
};

inline constexpr std::string_view plan_file_name = "launch.json";

/// Throws `not_found` if `roost up` has not made that folder.
Plan read_plan(const std::filesystem::path& folder);
void write_plan(const std::filesystem::path& folder, const Plan& plan);

bool contains(const Strings& names, std::string_view name);

/// Throws `not_found` unless each is a node or a member of etcd.
void check_processes(const Plan& plan, const Strings& names);

}  // namespace roost::cluster::launch
