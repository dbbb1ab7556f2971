// The launcher's hands on a host: carries out one order, and reports.
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <thread>

#include "cluster/join_folder.hpp"
#include "cluster/launch/disk.hpp"
#include "cluster/launch/launch.hpp"
#include "cluster/launch/prepare.hpp"
#include "cluster/launch/probes.hpp"
#include "cluster/launch/programs.hpp"
#include "core/files.hpp"
#include "core/later.hpp"

namespace roost::cluster::launch {
namespace {

namespace fs = std::filesystem;

constexpr Seconds inspection_time(1);
constexpr Seconds node_patience = Limits::shutdown_time + Seconds(10);
// A leader first looks for a successor, in vain if all are stopping. Killing etcd loses nothing.
constexpr Seconds etcd_patience(2);
constexpr Seconds kill_patience(20);

template <class Condition>
bool comes_true(Seconds patience, const Condition& condition) {
  const Deadline deadline = deadline_after(patience);
  while (!condition()) {
    if (Deadline::clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
  }
  return true;
}

std::vector<ProcessReport> inspect(const Plan& plan, const Host& host, const Strings& awaited) {
  std::vector<ProcessReport> processes;
  const auto is_missed = [&](const ProcessReport& process) {
    return contains(awaited, process.name) && !process.is_serving;
  };
  comes_true(inspection_time, [&] {
    processes = probe_processes(plan, host);
    return std::ranges::none_of(processes, is_missed);
  });
  for (ProcessReport& process : processes) {
    if (is_missed(process)) process.log_end = Daemon(host.folder, process.name).log_end();
  }
  return processes;
}

void start(const Order& order, const Host& host) {
  const Plan& plan = order.plan;
  const fs::path folder = host.folder;
  JoinFolder join{folder / "join", plan.id, plan.etcd_urls(), plan.trusted_fabric,
                  Seconds(plan.repair_after_seconds)};
  write_join_folder(join);
  for (const auto& [path, text] : order.secrets) write_file(folder / path, text);
  // A daemon must not keep the operator's folder from being unmounted.
  fs::current_path("/");
  const Strings names = host.process_names();
  for (std::size_t i = 0; i < names.size(); ++i) {
    Daemon daemon(folder, names[i]);
    if (!contains(order.names, names[i]) || daemon.pid() != 0) continue;
    daemon.start(i < host.nodes.size() ? node_program(plan, host, i) : etcd_program(plan, host));
  }
}

void stop(const Plan& plan, const Host& host, const Strings& names) {
  std::vector<Daemon> daemons;
  for (const std::string& name : names) daemons.emplace_back(host.folder, name);
  const auto end_with = [&](int signal, Seconds patience) {
    for (const Daemon& daemon : daemons) {
      daemon.signal(signal);
      daemon.signal(SIGCONT);
    }
    return comes_true(patience, [&] { return std::ranges::none_of(daemons, &Daemon::pid); });
  };
  const bool is_etcd = host.etcd && names == Strings{host.etcd->name};
  if (!end_with(SIGTERM, is_etcd ? etcd_patience : node_patience) &&
      !end_with(SIGKILL, kill_patience)) {
    fail(ErrorKind::unavailable, "a process has not ended {} s after SIGKILL",
         kill_patience.count());
  }
  const fs::path sockets = socket_folder(plan, host);
  std::error_code ignored;
  if (fs::is_symlink(sockets, ignored)) return;
  // A node that was killed has left its socket. The folder goes if that empties it.
  for (const std::string& name : names) fs::remove(socket_path(plan, host, name), ignored);
  if (std::ranges::none_of(find_processes(plan, host), &ProcessReport::pid)) {
    fs::remove(sockets, ignored);
  }
}

Report obey(const Order& order) {
  const Plan& plan = order.plan;
  Report report{.host = plan.hosts.at(order.host)};
  if (order.verb == Verb::prepare) report.host = prepare_host(plan, report.host, order.names);
  if (order.verb == Verb::start) start(order, report.host);
  if (order.verb == Verb::stop) stop(plan, report.host, order.names);
  report.processes = order.verb == Verb::inspect ? inspect(plan, report.host, order.names)
                                                 : find_processes(plan, report.host);
  return report;
}

}  // namespace

void act_as_agent() {
  umask(0077);
  Order order;
  Report report;
  const Failure failure = attempt([&] {
    const std::string text(std::istreambuf_iterator<char>(std::cin), {});
    order = decode<Order>(text, "the launcher's order");
    report = obey(order);
  });
  if (failure) report = {failure->what(), failure->kind()};
  std::cout << report_mark << encode(report) << std::endl;
  // Slurm ends all that a step has started when its task ends.
  while (order.plan.reach == Reach::srun && (wait(nullptr) > 0 || errno == EINTR)) {
  }
}

}  // namespace roost::cluster::launch
