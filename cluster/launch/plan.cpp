// What `roost up` remembers of a cluster: its hosts, and the processes that belong on each.
#include "cluster/launch/plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cluster/host_port.hpp"
#include "cluster/launch/disk.hpp"
#include "cluster/launch/orders.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cluster::launch {

void Settings::overlay(const Settings& other) {
  if (!other.devices.empty()) devices = other.devices;
  if (other.device_memory) device_memory = other.device_memory;
  if (other.host_memory) host_memory = other.host_memory;
  if (other.threads) threads = other.threads;
  if (other.port) port = other.port;
  if (other.http_port) http_port = other.http_port;
  if (other.peer_port) peer_port = other.peer_port;
  if (other.etcd_port) etcd_port = other.etcd_port;
}

Strings Host::node_names() const {
  Strings names;
  for (const PlannedNode& node : nodes) names.push_back(node.name);
  return names;
}

Strings Host::process_names() const {
  Strings names = node_names();
  if (etcd) names.push_back(etcd->name);
  return names;
}

std::string Host::etcd_url() const {
  return "https://" + to_string(HostPort{address, etcd.value().client_port});
}

std::string Host::etcd_peer_url() const {
  return "https://" + to_string(HostPort{address, etcd.value().peer_port});
}

Strings Plan::etcd_urls() const {
  Strings urls = own_etcd;
  for (const Host& host : hosts) {
    if (host.etcd) urls.push_back(host.etcd_url());
  }
  return urls;
}

bool Plan::has_etcd_served() const {
  return std::ranges::any_of(hosts,
                             [](const Host& host) { return host.etcd && host.etcd->has_served; });
}

bool Plan::has_lone_etcd() const {
  return own_etcd.empty() && etcd_urls().size() == 1;
}

Plan read_plan(const std::filesystem::path& folder) {
  const auto text = read_file(folder / plan_file_name);
  if (!text) {
    fail(ErrorKind::not_found, "{} is not a folder that `roost up` has made: it has no {}",
         quote(folder.string()), plan_file_name);
  }
  auto plan = decode<Plan>(*text, quote((folder / plan_file_name).string()));
  if (plan.hosts.empty()) invalid("{} names no host", quote((folder / plan_file_name).string()));
  if (plan.reach == Reach::local) {
    // The folder may have been moved, and Roost installed elsewhere.
    plan.hosts[0].folder = std::filesystem::canonical(folder);
    plan.hosts[0].program = this_program();
  }
  return plan;
}

void write_plan(const std::filesystem::path& folder, const Plan& plan) {
  write_file(folder / plan_file_name, encode(plan) + '\n');
}

bool contains(const Strings& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

void check_processes(const Plan& plan, const Strings& names) {
  Strings known;
  for (const Host& host : plan.hosts) {
    std::ranges::copy(host.process_names(), std::back_inserter(known));
  }
  for (const std::string& name : names) {
    if (contains(known, name)) continue;
    fail(ErrorKind::not_found, "`roost up` runs nothing called {}; it runs {}", quote(name),
         fmt::join(known, ", "));
  }
}

}  // namespace roost::cluster::launch
