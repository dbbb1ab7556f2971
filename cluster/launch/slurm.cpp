// What the launcher asks of Slurm.
#include "cluster/launch/slurm.hpp"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "cluster/launch/plan.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cluster::launch {
namespace {

// Slurm's programs take options from variables, and a job's describe its own tasks: those would
// have a step on one host ask for all the job's GPUs, or a listing leave the job out.
Program slurm_program(Strings arguments) {
  Program program{std::move(arguments),
                  inherited_environment({"SLURM_", "SRUN_", "SQUEUE_", "SINFO_"})};
  for (const char* name : {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT"}) {
    if (const char* value = secure_getenv(name))
      program.environment.push_back(fmt::format("{}={}", name, value));
  }
  return program;
}

Strings words_from(const Strings& command) {
  std::istringstream output(run_command(slurm_program(command), Seconds(60)));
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

Program step_command(const std::string& job, const std::string& host, const Strings& command) {
  Strings step{"srun",         "--jobid=" + job,   "--nodelist=" + host, "--nodes=1",
               "--ntasks=1",   "--overlap",        "--cpu-bind=none",    "--mpi=none",
               "--export=ALL", "--job-name=roost", "--chdir=/",          "--"};
  step.insert(step.end(), command.begin(), command.end());
  return slurm_program(std::move(step));
}

}  // namespace roost::cluster::launch
