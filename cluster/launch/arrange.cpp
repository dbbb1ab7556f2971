// Changes a plan to what the operator now asks for.
#include "cluster/launch/arrange.hpp"

#include <algorithm>

#include "cluster/launch/disk.hpp"
#include "cluster/launch/hosts_file.hpp"
#include "cluster/launch/slurm.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cluster::launch {
namespace {

namespace fs = std::filesystem;

void set_node_count(Plan& plan, Host& host, std::uint64_t count) {
  if (count > Limits::cluster_nodes) {
    invalid("{} nodes are too many; a cluster has at most {}", count, Limits::cluster_nodes);
  }
  for (std::size_t slot = 0; host.nodes.size() < count; ++slot) {
    if (std::ranges::find(host.nodes, slot, &PlannedNode::slot) != host.nodes.end()) continue;
    host.nodes.push_back({fmt::format("n{}", ++plan.names_given), slot});
  }
  while (host.nodes.size() > count && !host.nodes.back().has_joined) host.nodes.pop_back();
  if (host.nodes.size() == count) return;
  fail(
      ErrorKind::conflict,
      "{} has {} nodes, which may hold data; to have fewer, use `roost drain`, `roost down --only` "
      "and `roost forget`",
      host.name, host.nodes.size());
}

void arrange_local(Plan& plan, const fs::path& folder, std::uint64_t nodes) {
  if (nodes == 0) invalid("--nodes must be at least 1");
  if (plan.hosts.empty()) plan.hosts.push_back({"localhost", "127.0.0.1", folder, this_program()});
  if (plan.reach != Reach::local) {
    fail(ErrorKind::conflict, "this cluster runs on other hosts, so --nodes does not apply");
  }
  set_node_count(plan, plan.hosts[0], nodes);
}

void set_reach(Plan& plan, Reach reach) {
  if (!plan.hosts.empty() && plan.reach == Reach::local) {
    fail(ErrorKind::conflict, "this cluster runs on this machine alone; use another folder");
  }
  plan.reach = reach;
}

void arrange_listed(Plan& plan, const fs::path& folder, const HostsFile& file) {
  set_reach(plan, file.reach.value_or(current_job().empty() ? Reach::ssh : Reach::srun));
  plan.trusted_fabric = file.trusted_fabric;
  plan.repair_after_seconds = file.repair_after_seconds.value_or(Plan().repair_after_seconds);
  for (Host& host : plan.hosts) host.is_left_out = true;
  for (auto [listed, nodes] : file.hosts) {
    auto known = std::ranges::find(plan.hosts, listed.name, &Host::name);
    const bool holds_data =
        known != plan.hosts.end() && (std::ranges::any_of(known->nodes, &PlannedNode::has_joined) ||
                                      (known->etcd && known->etcd->has_served));
    if (listed.folder.empty())
      listed.folder = holds_data ? known->folder : (folder / "hosts" / listed.name).string();
    if (holds_data && (listed.folder != known->folder || listed.address != known->address)) {
      fail(ErrorKind::conflict, "{} has its data in {} and the address {}, and neither can change",
           known->name, quote(known->folder), known->address);
    }
    if (known == plan.hosts.end()) known = plan.hosts.emplace(known);
    listed.machine = known->machine;
    listed.etcd = known->etcd;
    listed.nodes = known->nodes;
    *known = std::move(listed);
    set_node_count(plan, *known, nodes);
  }
}

// Each job has other hosts, so data goes by position, on the file system that they share.
void arrange_allocated(Plan& plan, const fs::path& folder) {
  set_reach(plan, Reach::srun);
  const std::vector<AllocatedHost> allocated = hosts_of_job(current_job());
  if (allocated.size() < plan.hosts.size()) {
    fail(ErrorKind::conflict, "this cluster has data for {} hosts, but the job has only {}",
         plan.hosts.size(), allocated.size());
  }
  plan.follows_job = true;
  for (std::size_t i = 0; i < allocated.size(); ++i) {
    if (i == plan.hosts.size()) {
      plan.hosts.push_back({.settings = i > 0 ? plan.hosts[0].settings : Settings{}});
      set_node_count(plan, plan.hosts[i], 1);
    }
    Host& host = plan.hosts[i];
    host.name = allocated[i].name;
    host.address = allocated[i].address;
    host.folder = folder / "hosts" / std::to_string(i + 1);
    host.program = this_program();
  }
}

void follow_job(Plan& plan) {
  const std::string job = current_job();
  if (job.empty()) invalid("this cluster is started by `srun`; run `roost up` in a Slurm job");
  if (!plan.job.empty() && plan.job != job && is_job_active(plan.job)) {
    fail(ErrorKind::conflict, "this cluster belongs to Slurm's job {} until that ends", plan.job);
  }
  plan.job = job;
}

void arrange_etcd(Plan& plan, const UpOptions& options) {
  const bool is_settled = plan.has_etcd_served();
  if (is_settled && !options.etcd.empty()) {
    fail(ErrorKind::conflict, "this cluster's names are in the etcd that `roost up` has started");
  }
  if (is_settled) return;
  if (!options.etcd.empty()) plan.own_etcd = options.etcd;
  std::erase_if(plan.hosts, [](const Host& host) {
    return host.is_left_out && std::ranges::none_of(host.nodes, &PlannedNode::has_joined);
  });
  // Three could not follow their data to the hosts of another job.
  const std::size_t members = !plan.own_etcd.empty()                      ? 0
                              : plan.hosts.size() < 3 || plan.follows_job ? 1
                                                                          : 3;
  for (std::size_t i = 0; i < plan.hosts.size(); ++i) {
    std::optional<EtcdMember>& member = plan.hosts[i].etcd;
    const std::string name = members == 1 ? "etcd" : fmt::format("etcd{}", i + 1);
    if (i >= members) member.reset();
    if (i < members && (!member || member->name != name)) member = EtcdMember{name};
  }
}

}  // namespace

Plan arrange(Plan plan, const fs::path& folder, const UpOptions& options) {
  if (options.nodes) {
    arrange_local(plan, folder, *options.nodes);
  } else if (!options.hosts_file.empty()) {
    if (plan.follows_job)
      fail(ErrorKind::conflict, "this cluster takes the hosts of its Slurm job");
    arrange_listed(plan, folder, read_hosts_file(options.hosts_file));
  } else if (!current_job().empty() && (plan.hosts.empty() || plan.follows_job)) {
    arrange_allocated(plan, folder);
  } else if (plan.hosts.empty()) {
    invalid("{} holds no cluster yet; give --nodes N, or a file of hosts", quote(folder.string()));
  }
  if (plan.reach == Reach::srun) follow_job(plan);
  arrange_etcd(plan, options);

  std::size_t nodes = 0;
  for (Host& host : plan.hosts) {
    host.settings.overlay(options.settings);
    nodes += host.nodes.size();
  }
  if (nodes == 0 || nodes > Limits::cluster_nodes) {
    invalid("a cluster has 1 to {} nodes, not {}", Limits::cluster_nodes, nodes);
  }
  plan.trusted_fabric = options.trusted_fabric.value_or(plan.trusted_fabric);
  plan.repair_after_seconds = options.repair_after_seconds.value_or(plan.repair_after_seconds);
  if (!(plan.repair_after_seconds >= 0 && plan.repair_after_seconds <= 1e9)) {
    invalid("the time before a repair must be from 0 to 1e9 seconds");
  }
  check_processes(plan, options.only);
  return plan;
}

}  // namespace roost::cluster::launch
