// Takes orders to the agents of all hosts at once: here, by SSH, or by Slurm.
#include "cluster/launch/reach.hpp"

#include <algorithm>
#include <future>

#include "cluster/launch/process.hpp"
#include "cluster/launch/slurm.hpp"
#include "core/later.hpp"

namespace roost::cluster::launch {
namespace {

// Longer than any order takes.
constexpr Seconds patience(90);

Program agent_command(const Plan& plan, const Host& host) {
  if (plan.reach == Reach::local) return {{host.program, "agent"}, inherited_environment()};
  if (plan.reach == Reach::srun) return step_command(plan.job, host.name, {host.program, "agent"});
  Strings command{"ssh", "-T", "-oBatchMode=yes", "-oConnectTimeout=10", "-oServerAliveInterval=5"};
  command.insert(command.end(), host.ssh_options.begin(), host.ssh_options.end());
  // All else that comes from the operator's file travels on stdin, where no shell reads it.
  command.insert(command.end(), {"--", host.name, shell_word(host.program) + " agent"});
  return {command, inherited_environment()};
}

Report deliver(const Order& order) {
  const Plan& plan = order.plan;
  const Host& host = plan.hosts[order.host];
  const bool stays = plan.reach == Reach::srun && order.verb == Verb::start;
  Report report;
  const Failure failure = attempt([&] {
    const std::string line =
        run_command(agent_command(plan, host), patience, encode(order), report_mark, stays);
    report = decode<Report>(line, "the agent's report");
  });
  if (failure) report = {failure->what(), failure->kind()};
  if (!report.failure.empty() && plan.reach != Reach::local) {
    report.failure = fmt::format("on {}: {}", host.name, report.failure);
  }
  return report;
}

}  // namespace

Reports send(const Plan& plan, const Orders& orders) {
  std::vector<std::future<Report>> awaited(plan.hosts.size());
  for (std::size_t host = 0; host < awaited.size(); ++host) {
    std::optional<Order> order = orders(plan.hosts[host]);
    if (!order) continue;
    order->plan = plan;
    order->host = host;
    awaited[host] = std::async(std::launch::async, deliver, std::move(*order));
  }
  Reports reports;
  for (auto& report : awaited) reports.push_back(report.valid() ? report.get() : Report{});
  return reports;
}

Reports checked(Reports reports) {
  for (const Report& report : reports) {
    if (!report.failure.empty()) throw Error(report.failure_kind, report.failure);
  }
  return reports;
}

void stop_processes(const Plan& plan, const Strings& names) {
  Reports all;
  // Nodes give their leases back as they stop.
  for (const bool of_etcd : {false, true}) {
    const Reports reports = send(plan, [&](const Host& host) -> std::optional<Order> {
      const Strings etcd = host.etcd ? Strings{host.etcd->name} : Strings{};
      const Strings due = among(of_etcd ? etcd : host.node_names(), names);
      if (due.empty()) return std::nullopt;
      return Order{Verb::stop, due};
    });
    all.insert(all.end(), reports.begin(), reports.end());
  }
  checked(std::move(all));
}

std::string shell_word(std::string_view text) {
  std::string word = "'";
  // Outside the quotes, since shells differ on a backslash within them.
  for (const char c : text)
    word += c == '\'' || c == '\\' ? fmt::format("'\\{}'", c) : std::string{c};
  return word + '\'';
}

Strings among(Strings wanted, const Strings& names) {
  std::erase_if(wanted, [&](const std::string& name) { return !contains(names, name); });
  return wanted;
}

}  // namespace roost::cluster::launch
