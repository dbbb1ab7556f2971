// Makes a host ready for its processes.
#include "cluster/launch/prepare.hpp"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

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

// In /tmp, anyone may have made it first.
void claim_socket_folder(const fs::path& folder) {
  struct stat status {};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) ||
      lstat(folder.c_str(), &status) != 0) {
    cannot("make the folder " + quote(folder.string()));
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 0077) != 0) {
    fail(ErrorKind::denied, "{} must be a folder of this user's, with mode 0700",
         quote(folder.string()));
  }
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

  /// Keeps a port that is free. Otherwise, unless `is_fixed`, it picks one.
  void settle(std::uint16_t& port, bool is_fixed, const std::string& user) {
    if (port != 0 && take(port)) return;
    if (port != 0 && is_fixed) {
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
  claim_socket_folder(socket_folder(plan, host));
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
  for (const PlannedNode& node : host.nodes) {
    if (!host.settings.http_port || !starts(node.name)) continue;
    const std::size_t wanted = *host.settings.http_port + node.slot;
    if (*host.settings.http_port == 0 || wanted > UINT16_MAX) {
      invalid("the nodes' HTTP ports must be from 1 to 65535");
    }
    auto port = static_cast<std::uint16_t>(wanted);
    ports.settle(port, true, node.name);
  }
  const std::uint16_t first_port = host.settings.port.value_or(0);
  const bool has_tcp = host.settings.port || plan.reach != Reach::local;
  for (PlannedNode& node : host.nodes) {
    if (!has_tcp || !starts(node.name)) continue;
    if (first_port + node.slot > UINT16_MAX) invalid("the nodes' ports count up past 65535");
    if (first_port != 0) node.port = static_cast<std::uint16_t>(first_port + node.slot);
    ports.settle(node.port, first_port != 0, node.name);
  }
  if (host.etcd && starts(host.etcd->name)) {
    check_etcd_data(host);
    // Members know each other by their ports, and could not agree on new ones without meeting.
    const bool is_fixed = !plan.has_lone_etcd();
    ports.settle(host.etcd->client_port, is_fixed, host.etcd->name);
    ports.settle(host.etcd->peer_port, is_fixed, host.etcd->name);
  }
  return host;
}

}  // namespace roost::cluster::launch
