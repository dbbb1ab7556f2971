// The command lines of a host's nodes and of its member of etcd.
#include "cluster/launch/programs.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/un.h>

#include <algorithm>

#include "cluster/host_port.hpp"
#include "cluster/join_folder.hpp"
#include "cluster/launch/disk.hpp"
#include "roost/limits.hpp"

namespace roost::cluster::launch {
namespace {

namespace fs = std::filesystem;

// Each of `Limits::cluster_objects` may take a few kilobytes, with its history.
constexpr std::uint64_t etcd_quota_bytes = std::uint64_t{8} << 30;

template <class T>
void add(Program& program, std::string_view option, const T& value) {
  program.arguments.push_back(fmt::format("--{}={}", option, value));
}

void add_tls(Program& etcd, const std::string& side, const JoinFolder& join) {
  add(etcd, side + "cert-file", join.certificate().string());
  add(etcd, side + "key-file", join.key().string());
  add(etcd, side + "trusted-ca-file", join.authority().string());
  add(etcd, side + "client-cert-auth", true);
}

/// NCCL takes these from nowhere but the environment.
void prepare_nccl(Program& node, const Plan& plan, const Host& host, std::size_t slot) {
  const std::size_t gpus = host.machine.gpus.size();
  if (gpus == 0) return;
  const auto set = [&](const std::string& entry, const std::string& value) {
    std::erase_if(node.environment, [&](const std::string& old) { return old.starts_with(entry); });
    node.environment.push_back(entry + value);
  };
  // Its monitor would take commands at a port.
  set("NCCL_RAS_ENABLE=", "0");
  if (!plan.trusted_fabric || plan.reach == Reach::local) set("NCCL_SOCKET_IFNAME=", "=lo");
  // It refuses two ranks on one GPU unless they seem to be on different hosts.
  if (slot >= gpus) set("NCCL_HOSTID=", fmt::format("{}-{}", host.address, slot / gpus));
}

}  // namespace

Settings share_of(const Settings& asked, const Machine& machine, std::size_t index,
                  std::size_t count) {
  Settings share{.host_memory = machine.memory_bytes / 5 * 2 / count,
                 .threads = std::max<std::uint64_t>(1, machine.cores / count)};
  const std::size_t gpus = machine.gpus.size();
  if (gpus >= count) {
    // Neighbours tend to have the fastest links.
    for (std::size_t gpu = index * gpus / count; gpu < (index + 1) * gpus / count; ++gpu) {
      share.devices.push_back(machine.gpus[gpu]);
    }
  } else if (gpus > 0) {
    const std::size_t gpu = index % gpus;
    share.devices = {machine.gpus[gpu]};
    share.device_memory = machine.gpu_bytes / (count / gpus + (gpu < count % gpus ? 1 : 0));
  }
  std::ranges::copy_if(asked.devices, std::back_inserter(share.devices),
                       [](const std::string& name) { return !name.starts_with("cuda"); });
  if (gpus == 0) {
    if (share.devices.empty()) share.devices = {"cpu:0"};
    share.device_memory = machine.memory_bytes / 2 / count / share.devices.size();
  }
  share.overlay({{}, asked.device_memory, asked.host_memory, asked.threads});
  return share;
}

fs::path socket_folder(const Plan& plan, const Host& host) {
  constexpr std::string_view longest = "/run/n1000000.sock";
  const bool fits = host.folder.size() + longest.size() < sizeof(sockaddr_un::sun_path);
  // Commas separate addresses.
  if (fits && host.folder.find(',') == std::string::npos) return fs::path(host.folder) / "run";
  return fmt::format("/tmp/roost-{}-{:08x}", plan.id,
                     static_cast<std::uint32_t>(std::hash<std::string>()(host.folder)));
}

fs::path socket_path(const Plan& plan, const Host& host, const std::string& node) {
  return socket_folder(plan, host) / (node + ".sock");
}

std::string bound_address(const Host& host) {
  in6_addr parsed{};
  const auto is = [&](int family) { return inet_pton(family, host.address.c_str(), &parsed) == 1; };
  if (is(AF_INET) || is(AF_INET6)) return host.address;
  // To a host itself, its name often stands for a loopback address.
  return host.address == "localhost" ? "127.0.0.1" : "0.0.0.0";
}

fs::path etcd_data(const Host& host) {
  return fs::path(host.folder) / "etcd";
}

Program node_program(const Plan& plan, const Host& host, std::size_t index) {
  const PlannedNode& planned = host.nodes.at(index);
  const std::size_t slots = std::ranges::max(host.nodes, {}, &PlannedNode::slot).slot + 1;
  const Settings share = share_of(host.settings, host.machine, planned.slot, slots);
  const fs::path folder = host.folder;
  const JoinFolder join{folder / "join"};
  Program node{{this_program(), "serve"},
               inherited_environment({"ROOST_ADDRESS=", "ROOST_TOKEN=", "ROOST_THREADS="})};
  prepare_nccl(node, plan, host, planned.slot);
  node.environment.push_back(fmt::format("ROOST_THREADS={}", share.threads.value()));
  add(node, "name", planned.name);
  add(node, "join", join.path.string());
  add(node, "data", (folder / "nodes" / planned.name).string());
  add(node, "socket", socket_path(plan, host, planned.name).string());
  add(node, "devices", fmt::to_string(fmt::join(share.devices, ",")));
  if (share.device_memory) add(node, "device-memory", *share.device_memory);
  add(node, "host-memory", share.host_memory.value());
  // A local node finds its own address, which is not on loopback if the operator's etcd is not.
  if (plan.reach != Reach::local || planned.peer_port != 0) {
    add(node, "peer-address", to_string(HostPort{host.address, planned.peer_port}));
  }
  if (planned.port == 0 && planned.http_port == 0) return node;
  for (const auto& [option, port] :
       {std::pair("listen", planned.port), std::pair("http", planned.http_port)}) {
    if (port != 0) add(node, option, to_string(HostPort{bound_address(host), port}));
  }
  add(node, "token-file", (folder / "token").string());
  add(node, "tls-cert", join.certificate().string());
  add(node, "tls-key", join.key().string());
  return node;
}

Program etcd_program(const Plan& plan, const Host& host) {
  const EtcdMember& member = host.etcd.value();
  const auto listen_url = [&](std::uint16_t port) {
    return "https://" + to_string(HostPort{bound_address(host), port});
  };
  Strings members;
  for (const Host& other : plan.hosts) {
    if (other.etcd) members.push_back(other.etcd->name + '=' + other.etcd_peer_url());
  }
  // It would obey ETCD_* and proxy variables, so it gets none at all.
  Program etcd{{host.etcd_program}, {}};
  add(etcd, "name", member.name);
  add(etcd, "data-dir", etcd_data(host).string());
  add(etcd, "listen-client-urls", listen_url(member.client_port));
  add(etcd, "advertise-client-urls", host.etcd_url());
  add(etcd, "listen-peer-urls", listen_url(member.peer_port));
  add(etcd, "initial-advertise-peer-urls", host.etcd_peer_url());
  add(etcd, "initial-cluster", fmt::to_string(fmt::join(members, ",")));
  add(etcd, "initial-cluster-token", plan.id);
  for (const char* side : {"", "peer-"}) add_tls(etcd, side, {fs::path(host.folder) / "join"});
  // The authority's signature admits a peer, from whichever of its interfaces it comes.
  add(etcd, "experimental-peer-skip-client-san-verification", true);
  add(etcd, "quota-backend-bytes", etcd_quota_bytes);
  add(etcd, "auto-compaction-mode", "periodic");
  add(etcd, "auto-compaction-retention", "5m");
  add(etcd, "snapshot-count", 10'000);
  add(etcd, "max-txn-ops", 10 * Limits::cluster_persists);
  add(etcd, "max-request-bytes", 8 << 20);
  add(etcd, "pre-vote", true);
  add(etcd, "logger", "zap");
  // It warns of every call through its gateway, which would fill the disk.
  add(etcd, "log-level", "error");
  // A lone member waits for nobody but itself to elect it.
  if (plan.has_lone_etcd()) {
    add(etcd, "heartbeat-interval", 25);
    add(etcd, "election-timeout", 250);
  }
  return etcd;
}

}  // namespace roost::cluster::launch
