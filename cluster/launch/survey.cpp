// Puts together what the hosts report and what the nodes know of each other.
#include "cluster/launch/survey.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cluster/host_port.hpp"
#include "cluster/launch/programs.hpp"
#include "cluster/launch/slurm.hpp"

namespace roost::cluster::launch {
namespace {

const NodeInfo* find_node(const Nodes* view, const std::string& name) {
  if (view == nullptr) return nullptr;
  const auto found = std::ranges::find(view->nodes, name, &NodeInfo::name);
  return found != view->nodes.end() ? &*found : nullptr;
}

std::string address_at(const Host& host, std::uint16_t port) {
  return port != 0 ? to_string(HostPort{host.address, port}) : "";
}

std::string client_address(const Plan& plan, const Host& host, const PlannedNode& node) {
  if (plan.reach != Reach::local) return address_at(host, node.port);
  return "unix:" + socket_path(plan, host, node.name).string();
}

// A host knows best whether a process runs, and a node that has just died still has its lease.
ProcessStatus describe(const Host& host, const Report& report, const std::string& name,
                       const NodeInfo* member) {
  ProcessStatus status{member != nullptr ? *member : NodeInfo{name}, "down",
                       log_path(host.folder, name)};
  status.info.host = host.name;
  const ProcessReport* process = report.find(name);
  if (process == nullptr && member != nullptr) {
    status.state = to_string(member->state);
    status.is_serving = member->state != NodeState::down;
    if (!status.is_serving) status.info.pid = 0;
    return status;
  }
  status.info.pid = process != nullptr ? process->pid : 0;
  if (!report.failure.empty()) status.state = "unknown";
  if (status.info.pid == 0) return status;
  status.is_serving = process->is_serving;
  if (const NodeInfo* own = find_node(process->view ? &*process->view : nullptr, name)) {
    status.state = status.is_serving ? to_string(own->state) : "isolated";
  } else {
    status.state = status.is_serving ? "up" : process->is_paused ? "paused" : "unresponsive";
  }
  return status;
}

Health health_of(const Status& status) {
  const auto may_run = [](const ProcessStatus& process) { return process.state != "down"; };
  if (std::ranges::none_of(status.nodes, may_run) && std::ranges::none_of(status.etcd, may_run)) {
    return Health::down;
  }
  const auto serves = &ProcessStatus::is_serving;
  // Nodes take a moment to notice that etcd has gone.
  const bool lacks_etcd = !status.etcd.empty() && std::ranges::none_of(status.etcd, serves);
  if (status.unavailable != 0 || lacks_etcd) return Health::unavailable;
  const bool is_whole =
      std::ranges::all_of(status.nodes, serves) && std::ranges::all_of(status.etcd, serves);
  return is_whole && status.degraded == 0 ? Health::healthy : Health::degraded;
}

}  // namespace

bool has_ended(const Plan& plan) {
  return plan.reach == Reach::srun && !is_job_active(plan.job);
}

Reports survey(const Plan& plan) {
  const bool is_over = has_ended(plan);
  return send(plan, [&](const Host& host) -> std::optional<Order> {
    if (is_over || host.process_names().empty()) return std::nullopt;
    return Order{Verb::inspect};
  });
}

const Nodes* view_in(const Reports& reports) {
  for (const Report& report : reports) {
    for (const ProcessReport& process : report.processes) {
      if (process.is_serving && process.view) return &*process.view;
    }
  }
  return nullptr;
}

void learn(Plan& plan, const Reports& reports) {
  const Nodes* view = view_in(reports);
  for (std::size_t i = 0; i < reports.size(); ++i) {
    Host& host = plan.hosts[i];
    if (const ProcessReport* etcd = host.etcd ? reports[i].find(host.etcd->name) : nullptr) {
      host.etcd->has_served = host.etcd->has_served || etcd->is_serving;
    }
    if (view == nullptr) continue;
    std::erase_if(host.nodes, [&](const PlannedNode& node) {
      const ProcessReport* process = reports[i].find(node.name);
      const bool runs = process != nullptr && process->pid != 0;
      return node.has_joined && !runs && find_node(view, node.name) == nullptr;
    });
    for (PlannedNode& node : host.nodes) {
      node.has_joined = node.has_joined || find_node(view, node.name) != nullptr;
    }
  }
}

Status status_of(const Plan& plan, const Reports& reports) {
  Status status{plan.id};
  const Nodes* view = view_in(reports);
  Strings planned;
  for (std::size_t i = 0; i < reports.size(); ++i) {
    const Host& host = plan.hosts[i];
    if (!reports[i].failure.empty()) status.failures.push_back(reports[i].failure);
    for (const PlannedNode& node : host.nodes) {
      planned.push_back(node.name);
      status.nodes.push_back(describe(host, reports[i], node.name, find_node(view, node.name)));
      status.nodes.back().info.address = client_address(plan, host, node);
      status.nodes.back().info.tcp_address = address_at(host, node.port);
      status.nodes.back().http_address = address_at(host, node.http_port);
    }
    if (!host.etcd) continue;
    status.etcd.push_back(describe(host, reports[i], host.etcd->name, nullptr));
    status.etcd.back().info.address = host.etcd_url();
  }
  if (view != nullptr) {
    for (const NodeInfo& node : view->nodes) {
      if (contains(planned, node.name)) continue;
      const bool is_up = node.state != NodeState::down;
      status.nodes.push_back({node, std::string(to_string(node.state)), "", is_up});
      if (!is_up) status.nodes.back().info.pid = 0;
    }
    status.degraded = view->degraded;
    status.unavailable = view->unavailable;
  }
  status.health = health_of(status);
  return status;
}

Status status(const std::filesystem::path& folder) {
  Plan plan = read_plan(folder);
  const Reports reports = survey(plan);
  learn(plan, reports);
  return status_of(plan, reports);
}

Entrance entrance(const std::filesystem::path& folder) {
  const Plan plan = read_plan(folder);
  Strings addresses;
  for (const Host& host : plan.hosts) {
    for (const PlannedNode& node : host.nodes)
      addresses.push_back(client_address(plan, host, node));
  }
  std::erase(addresses, "");
  const std::string address = fmt::to_string(fmt::join(addresses, ","));
  if (plan.reach == Reach::local) return {address};
  return {address, folder / "token", folder / "join/ca.pem"};
}

}  // namespace roost::cluster::launch
