// Makes a host ready for its processes.
#include "cluster/launch/prepare.hpp"

#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <random>
#include <set>

#include "cluster/launch/disk.hpp"
#include "cluster/launch/programs.hpp"
#include "core/fail.hpp"
#include "core/files.hpp"
#include "core/memory.hpp"
#include "core/text.hpp"
#include "device/cpu/workers.hpp"
#include "device/open_devices.hpp"

namespace roost::cluster::launch {
namespace {

namespace fs = std::filesystem;

void claim_folder(const Plan& plan, const fs::path& folder) {
  const std::optional<std::string> owner = read_file(folder / "cluster-id");
  if (owner && *owner != plan.id) {
    fail(ErrorKind::conflict, "{} holds the data of another cluster", quote(folder.string()));
  }
  if (!owner && plan.reach != Reach::local && fs::exists(folder) && !fs::is_empty(folder)) {
    invalid("{} holds other files; use a new or empty folder", quote(folder.string()));
  }
  make_private_folder(folder);
  write_file(folder / "cluster-id", plan.id);
  for (const char* part : {"logs", "nodes", "run"}) make_private_folder(folder / part);
}

Strings gpus_among(Strings devices) {
  if (devices.empty()) return gpu_names();
  std::erase_if(devices, [](const std::string& name) { return !name.starts_with("cuda"); });
  return devices;
}

Machine measure(Strings gpus) {
  Machine machine{std::move(gpus), 0, usable_memory_bytes(), cpu::usable_cores()};
  if (machine.gpus.empty()) return machine;
  machine.gpu_bytes = UINT64_MAX;
  for (const auto& gpu : open_devices(machine.gpus)) {
    machine.gpu_bytes = std::min<std::uint64_t>(machine.gpu_bytes, gpu->pool().budget_bytes());
  }
  return machine;
}

class Ports {
 public:
  explicit Ports(const Host& host) : address_(bound_address(host)) {}

  /// Makes `port` the one at `offset` from `first`. If `first` is 0, it stays while it is free.
  void settle(std::uint16_t& port, std::uint16_t first, std::size_t offset,
              const std::string& user) {
    if (first + offset > UINT16_MAX) invalid("the port of {} would be above 65535", user);
    if (first != 0) port = static_cast<std::uint16_t>(first + offset);
    if (port != 0 && take(port)) return;
    if (first != 0) {
      fail(ErrorKind::conflict, "{} needs port {} of {}, which is taken", user, port, address_);
    }
    // Below those that Linux gives to connections, so that it is likely to be free again later.
    std::random_device random;
    for (int tries = 0; tries < 1000; ++tries) {
      port = std::uniform_int_distribution<std::uint16_t>(20'000, 32'767)(random);
      if (take(port)) return;
    }
    fail(ErrorKind::exhausted, "{} has no free port for {}", address_, user);
  }

 private:
  bool take(std::uint16_t port) {
    if (!taken_.insert(port).second) return false;
    const addrinfo numeric{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(address_.c_str(), std::to_string(port).c_str(), &numeric, &found) != 0) {
      invalid("{} is no address to listen on", quote(address_));
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(found, freeaddrinfo);
    const Descriptor probe(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0),
                           "open a socket");
    const int on = 1;  // As a server does, or its own old connections would be in the way.
    setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(probe.get(), found->ai_addr, found->ai_addrlen) == 0) return true;
    if (errno != EADDRINUSE) cannot(fmt::format("listen on port {} of {}", port, address_));
    return false;
  }

  std::string address_;
  std::set<std::uint16_t> taken_;
};

// A new etcd would tell the nodes that none of their data is wanted.
void check_etcd_data(const Host& host) {
  if (!host.etcd.value().has_served || fs::exists(etcd_data(host) / "member")) return;
  fail(ErrorKind::not_found, "etcd's data has gone from {}, and with it the names of all objects",
       quote(etcd_data(host).string()));
}

}  // namespace

Host prepare_host(const Plan& plan, Host host, const Strings& starting) {
  claim_folder(plan, host.folder);
  claim_private_folder(socket_folder(plan, host));
  const auto runs = [&](const std::string& name) { return Daemon(host.folder, name).pid() != 0; };
  const auto starts = [&](const std::string& name) {
    return contains(starting, name) && !runs(name);
  };
  // What is free on a GPU says little while nodes use it.
  Strings gpus = gpus_among(host.settings.devices);
  if (gpus != host.machine.gpus || std::ranges::none_of(host.node_names(), runs)) {
    host.machine = measure(std::move(gpus));
  }

  Ports ports(host);
  const Settings& asked = host.settings;
  for (PlannedNode& node : host.nodes) {
    if (!starts(node.name)) continue;
    const auto settle = [&](std::uint16_t& port, std::optional<std::uint16_t> first) {
      if (first) return ports.settle(port, *first, node.slot, node.name);
      port = 0;
    };
    settle(node.port, plan.reach == Reach::local ? asked.port : asked.port.value_or(0));
    settle(node.http_port, asked.http_port);
    settle(node.peer_port, asked.peer_port);
  }
  if (!host.etcd || !starts(host.etcd->name)) return host;
  EtcdMember& etcd = *host.etcd;
  check_etcd_data(host);
  // Members know each other by their ports, and could not agree on new ones without meeting.
  if (!plan.has_lone_etcd() && plan.has_etcd_served()) {
    ports.settle(etcd.client_port, etcd.client_port, 0, etcd.name);
    ports.settle(etcd.peer_port, etcd.peer_port, 0, etcd.name);
  } else {
    ports.settle(etcd.client_port, asked.etcd_port.value_or(0), 0, etcd.name);
    ports.settle(etcd.peer_port, asked.etcd_port.value_or(0), 1, etcd.name);
  }
  return host;
}

}  // namespace roost::cluster::launch
