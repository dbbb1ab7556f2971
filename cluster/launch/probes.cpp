// Asks a host's processes whether they serve.
#include "cluster/launch/probes.hpp"

#include <algorithm>
#include <future>

#include "cluster/etcd_gateway.hpp"
#include "cluster/launch/programs.hpp"
#include "cluster/thread_loop.hpp"
#include "protocol/remote.hpp"

namespace roost::cluster::launch {
namespace {

constexpr Seconds patience(3);

Flow read_key(Etcd& etcd, std::string key, std::promise<bool>& has_answered) {
  bool is_answered = true;
  try {
    const Later<Revision> read = etcd.modified(key, deadline_after(patience));
    co_await read;
  } catch (const Error&) {
    is_answered = false;
  }
  has_answered.set_value(is_answered);
}

// A read needs a majority, so this asks for more than that the member runs.
bool etcd_answers(const Plan& plan, const Host& host) {
  const JoinFolder join{std::filesystem::path(host.folder) / "join", plan.id, {host.etcd_url()}};
  ThreadLoop loop;
  const std::unique_ptr<Etcd> etcd = open_etcd(loop, join);
  std::promise<bool> has_answered;
  std::future<bool> answer = has_answered.get_future();
  loop.post([&] { read_key(*etcd, "/roost/" + plan.id, has_answered); });
  answer.wait();
  loop.post([&] { etcd->close(); });
  loop.stop();
  return answer.get();
}

void ask_node(ProcessReport& node) {
  const Client client(protocol::remote_endpoint(node.address, {.timeout = patience / 3}));
  node.view = client.with_timeout(patience).nodes();
  // Clients find a node by the address that it has told the others.
  node.is_serving =
      node.view->is_serving && node.view->self == node.name &&
      std::ranges::any_of(node.view->nodes, [&](const NodeInfo& info) {
        return info.name == node.name && info.state != NodeState::down && !info.address.empty();
      });
}

}  // namespace

std::vector<ProcessReport> find_processes(const Plan& plan, const Host& host) {
  std::vector<ProcessReport> processes;
  for (const std::string& name : host.process_names()) {
    const Daemon daemon(host.folder, name);
    processes.push_back({name, daemon.pid(), daemon.is_paused()});
    if (processes.size() <= host.nodes.size()) {
      processes.back().address = "unix:" + socket_path(plan, host, name).string();
    }
  }
  return processes;
}

std::vector<ProcessReport> probe_processes(const Plan& plan, const Host& host) {
  std::vector<ProcessReport> processes = find_processes(plan, host);
  std::vector<std::future<Failure>> asked;
  for (ProcessReport& process : processes) {
    if (process.pid == 0 || process.is_paused) continue;
    asked.push_back(std::async(std::launch::async, [&] {
      return attempt([&] {
        if (!process.address.empty()) return ask_node(process);
        process.is_serving = etcd_answers(plan, host);
      });
    }));
  }
  asked.clear();  // Waits for them. One that failed does not serve.
  return processes;
}

}  // namespace roost::cluster::launch
