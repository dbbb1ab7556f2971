// Stops a cluster's processes, and takes nodes out of its plan.
#include <algorithm>

#include "cluster/launch/disk.hpp"
#include "cluster/launch/survey.hpp"
#include "core/later.hpp"

namespace roost::cluster::launch {

Strings down(const std::filesystem::path& folder, const Strings& only) {
  read_plan(folder);  // No lock is left in a folder that is not a cluster's.
  const FolderLock lock(folder);
  Plan plan = read_plan(folder);
  check_processes(plan, only);
  if (has_ended(plan)) return {};

  // The next `up` will have no node to ask which others have been forgotten.
  const Reports reports = survey(plan);
  learn(plan, reports);
  Strings running;
  Strings due;
  for (const Report& report : reports) {
    for (const ProcessReport& process : report.processes) {
      if (!only.empty() && !contains(only, process.name)) continue;
      due.push_back(process.name);
      if (process.pid != 0) running.push_back(process.name);
    }
  }
  stop_processes(plan, due);
  write_plan(folder, plan);
  checked(reports);
  return running;
}

void forget(const std::filesystem::path& folder, const std::string& node) {
  const FolderLock lock(folder);
  Plan plan = read_plan(folder);
  // It may still run, frozen or cut off, and `down` would not know it any more. A host that cannot
  // be reached is the usual reason for forgetting a node.
  attempt([&] { stop_processes(plan, {node}); });
  for (Host& host : plan.hosts) {
    std::erase_if(host.nodes, [&](const PlannedNode& planned) { return planned.name == node; });
  }
  write_plan(folder, plan);
}

}  // namespace roost::cluster::launch
