// The options of the cluster's commands.
#include "cli/cluster.hpp"
#include "cli/parse.hpp"

namespace roost::cli {
namespace {

void need_folder(Options& command, Common& common) {
  command.option("--data", "FOLDER", common.cluster, "The cluster's folder")->required();
}

void add_up(CLI::App& app, Common& common) {
  Command<UpArgs> up(app, common, "up", "Start a cluster, or whatever of it does not run",
                     "  roost up --nodes 3 --data cluster/\n"
                     "  roost up hosts.toml --data cluster/\n"
                     "  roost up --data cluster/");
  auto& options = up->options;
  auto* file = up.option("file", "", options.hosts_file, "A TOML file of hosts");
  need_folder(up, common);
  up.number<std::uint64_t>("--nodes", "N", options.nodes, "Nodes on this machine")->excludes(file);
  up.repeated("--only", "NAME,...", options.only, "Start only these, such as n2 or etcd")
      ->delimiter(',');
  auto& each = options.settings;
  up.repeated("--devices", "LIST", each.devices, "To divide (default: every GPU, else the CPU)")
      ->delimiter(',');
  up.size("--device-memory", each.device_memory, "The most that a node takes on each device");
  up.size("--host-memory", each.host_memory, "The most that a node has for host and cached data");
  up.number<std::uint64_t>("--threads", "N", each.threads, "For the CPU devices of each node");
  up.number<std::uint16_t>("--port", "N", each.port, "Serve TCP from this port up; 0: any");
  up.number<std::uint16_t>("--http-port", "N", each.http_port, "Likewise KServe and /metrics");
  up.number<std::uint16_t>("--peer-port", "N", each.peer_port, "Likewise for other nodes");
  up.number<std::uint16_t>("--etcd-port", "N", each.etcd_port, "Give etcd this port and the next");
  up.number<double>("--repair-after", "SECONDS", options.repair_after_seconds,
                    "Until a dead node's copies are made again (default: 30)");
  up.app().add_flag_function(
      "--trusted-fabric,!--no-trusted-fabric",
      [&options](std::int64_t count) { options.trusted_fabric = count > 0; },
      "Allow NCCL between hosts, which nothing encrypts");
  up.repeated("--etcd", "URL,...", options.etcd, "Use this etcd, and start none")->delimiter(',');
  up.option("--certificates", "FOLDER", options.certificates,
            "With --etcd: holds ca.pem, member.pem and member.key");
}

void add_management(CLI::App& app, const Common& common) {
  const auto add = [&](NodeAction action, const char* name, const char* summary) {
    Command<ManageArgs> command(app, common, name, summary,
                                std::string("  roost ") + name + " n2 --data cluster/");
    command->action = action;
    command.required("node", command->node, "Its name, as `roost status` shows it");
    return command;
  };
  auto drain = add(NodeAction::drain, "drain", "Move a node's copies to the other nodes");
  drain.flag("--wait", drain->wait, "Return only once it holds nothing");
  add(NodeAction::resume, "resume", "Let a drained node hold copies again");
  add(NodeAction::forget, "forget", "Declare that a node which is down will not come back");
}

}  // namespace

void add_cluster(CLI::App& app, Common& common) {
  add_up(app, common);
  Command<StatusArgs> status(app, common, "status", "Show a cluster's processes and its health",
                             "  roost status --data cluster/ --json");
  need_folder(status, common);
  Command<DownArgs> down(app, common, "down", "Stop what `roost up` has started; the data stays",
                         "  roost down --data cluster/\n"
                         "  roost down --data cluster/ --only n2");
  need_folder(down, common);
  down.repeated("--only", "NAME,...", down->only, "Stop only these")->delimiter(',');
  add_management(app, common);

  for (CLI::App* command : app.get_subcommands({})) {
    if (command->get_option_no_throw("--data") != nullptr) continue;
    Options(command).option("--data", "FOLDER", common.cluster,
                            "Use the cluster of `roost up`, instead of --address");
  }
  const Command<AgentArgs> agent(app, common, "agent", "What `roost up` runs on each host", "");
  agent.app().group("");
}

}  // namespace roost::cli
