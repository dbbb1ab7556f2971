// The commands that start, inspect, change and stop a cluster.
#include "cli/cluster.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <thread>

#include "cli/access.hpp"
#include "cli/interruption.hpp"
#include "cli/output.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

namespace launch = cluster::launch;

// After the statuses of the errors.
constexpr int degraded_exit_status = 11;

Json or_null(const auto& value, bool is_known) {
  return is_known ? Json(value) : Json();
}

Json to_json(const std::vector<launch::ProcessStatus>& processes, bool of_nodes) {
  Json all = Json::array();
  for (const auto& [info, state, log, is_serving, http_address] : processes) {
    Json one{{"name", info.name},       {"state", state},
             {"host", info.host},       {"pid", or_null(info.pid, info.pid != 0)},
             {"address", info.address}, {"log", or_null(log, !log.empty())}};
    if (of_nodes) {
      one["tcp_address"] = info.tcp_address;
      one["http_address"] = http_address;
      one["devices"] = info.devices;
      one["copies"] = info.copies;
      one["primaries"] = info.primaries;
    }
    all.push_back(std::move(one));
  }
  return all;
}

std::string to_table(const launch::Status& status) {
  std::vector<Strings> lines{{"NAME", "STATE", "HOST", "PID", "DEVICES", "COPIES", "ADDRESS"}};
  const auto cell = [](const std::string& text) { return text.empty() ? "-" : printable(text); };
  for (const auto* processes : {&status.nodes, &status.etcd}) {
    for (const auto& [info, state, log, is_serving, http_address] : *processes) {
      lines.push_back(
          {cell(info.name), state, cell(info.host), info.pid != 0 ? std::to_string(info.pid) : "-",
           cell(fmt::to_string(fmt::join(info.devices, ","))),
           info.devices.empty() ? "-" : std::to_string(info.copies), cell(info.address)});
    }
  }
  return tabulate(lines);
}

void print_status(const Common& common, const launch::Status& status) {
  constexpr std::array names{"healthy", "degraded", "unavailable", "down"};
  const char* health = names.at(static_cast<std::size_t>(status.health));
  const launch::Entrance entrance = launch::entrance(std::filesystem::absolute(common.cluster));
  const bool has_counts = status.degraded && status.unavailable;
  const bool is_tcp = !entrance.token_file.empty();
  const Json json{{"cluster", status.cluster},
                  {"health", health},
                  {"degraded", or_null(status.degraded.value_or(0), has_counts)},
                  {"unavailable", or_null(status.unavailable.value_or(0), has_counts)},
                  {"address", entrance.address},
                  {"token_file", or_null(entrance.token_file, is_tcp)},
                  {"ca", or_null(entrance.ca, is_tcp)},
                  {"nodes", to_json(status.nodes, true)},
                  {"etcd", to_json(status.etcd, false)}};
  std::string text = fmt::format("{}\nthe cluster is {}", to_table(status), health);
  if (has_counts && status.health != launch::Health::healthy) {
    text += fmt::format("; shards with too few copies: {}, with none: {}", *status.degraded,
                        *status.unavailable);
  }
  if (is_tcp) {
    text += fmt::format("\nclients need the token in {} and the authority {}",
                        printable(entrance.token_file), printable(entrance.ca));
  }
  for (const std::string& failure : status.failures) print_note(failure);
  print_result(common, json, text);
}

[[noreturn]] void exit_as_unavailable() {
  std::exit(exit_status(ErrorKind::unavailable));
}

void await_drained(const Client& client, const std::string& name, Seconds patience) {
  const Deadline deadline = deadline_after(patience);
  for (bool has_begun = false;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    const Nodes cluster = client.nodes();
    const auto node = std::ranges::find(cluster.nodes, name, &NodeInfo::name);
    if (node == cluster.nodes.end() || node->state == NodeState::down) {
      fail(ErrorKind::unavailable, "{} is down", quote(name));
    }
    if (node->state == NodeState::drained) return;
    if (has_begun && node->state == NodeState::up) {
      fail(ErrorKind::conflict, "{} has been resumed", quote(name));
    }
    has_begun = node->state == NodeState::draining;
    if (Deadline::clock::now() < deadline) continue;
    fail(ErrorKind::timeout, "{} is still draining, and has {} copies", quote(name), node->copies);
  }
}

}  // namespace

void run(const Common& common, const UpArgs& args) {
  launch::UpOptions options = args.options;
  options.timeout = call_timeout(common);
  options.interrupted = Interruption::pending;
  options.note = print_note;
  const Interruption interruption;
  const launch::Status status = launch::up(common.cluster, options);
  print_status(common, status);
  if (options.only.empty() && status.health == launch::Health::unavailable) exit_as_unavailable();
}

void run(const Common& common, const StatusArgs& /*args*/) {
  const launch::Status status = launch::status(common.cluster);
  print_status(common, status);
  if (status.health == launch::Health::degraded) std::exit(degraded_exit_status);
  if (status.health != launch::Health::healthy) exit_as_unavailable();
}

void run(const Common& common, const DownArgs& args) {
  const Strings stopped = launch::down(common.cluster, args.only);
  print_result(common, {{"stopped", stopped}},
               stopped.empty() ? "nothing was running"
                               : fmt::format("stopped {}", fmt::join(stopped, ", ")));
}

void run(const Common& common, const ManageArgs& args) {
  const Client client = connect(common);
  client.manage(args.node, args.action);
  if (args.wait) await_drained(client, args.node, call_timeout(common));
  if (args.action == NodeAction::forget && !common.cluster.empty()) {
    launch::forget(common.cluster, args.node);
  }
  constexpr std::array states{"draining", "up", "forgotten"};
  const char* state = args.wait ? "drained" : states.at(static_cast<std::size_t>(args.action));
  print_result(common, {{"node", args.node}, {"state", state}},
               fmt::format("{} is {}", printable(args.node), state));
}

void run(const Common& /*common*/, const AgentArgs& /*args*/) {
  launch::act_as_agent();
}

}  // namespace roost::cli
