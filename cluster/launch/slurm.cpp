// What the launcher asks of Slurm.
#include "cluster/launch/slurm.hpp"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "cluster/launch/plan.hpp"
#include "cluster/launch/process.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cluster::launch {
namespace {

Strings words_from(const Strings& command) {
  std::istringstream output(run_command(command, Seconds(60)));
  return {std::istream_iterator<std::string>(output), {}};
}

}  // namespace

std::string current_job() {
  const char* job = secure_getenv("SLURM_JOB_ID");
  return job != nullptr ? job : "";
}

bool is_job_active(const std::string& job) {
  // Asking for the job itself would fail once Slurm has forgotten it.
  return contains(words_from({"squeue", "--noheader", "--me", "--all", "--format=%A"}), job);
}

std::vector<AllocatedHost> hosts_of_job(const std::string& job) {
  const Strings list = words_from({"squeue", "--noheader", "--jobs=" + job, "--format=%N"});
  if (list.empty()) fail(ErrorKind::not_found, "Slurm's job {} has no hosts", quote(job));
  const Strings words = words_from(
      {"sinfo", "--noheader", "--all", "--Node", "--nodes=" + list[0], "--format=%N %o"});
  std::vector<AllocatedHost> hosts;
  for (std::size_t i = 0; i + 1 < words.size(); i += 2) {
    // A host is listed once for each of its partitions.
    if (std::ranges::find(hosts, words[i], &AllocatedHost::name) == hosts.end()) {
      hosts.push_back({words[i], words[i + 1]});
    }
  }
  return hosts;
}

Strings step_command(const std::string& job, const std::string& host, const Strings& command) {
  Strings step{"srun",
               "--jobid=" + job,
               "--nodelist=" + host,
               "--nodes=1",
               "--ntasks=1",
               "--overlap",
               "--whole",
               "--cpu-bind=none",
               "--mpi=none",
               "--export=ALL",
               "--job-name=roost",
               "--chdir=/",
               "--"};
  step.insert(step.end(), command.begin(), command.end());
  return step;
}

}  // namespace roost::cluster::launch
