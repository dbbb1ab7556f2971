// What the launcher asks of Slurm.
#pragma once

#include "cluster/launch/process.hpp"

namespace roost::cluster::launch {

/// The id of the job that this process runs in, or nothing.
std::string current_job();

bool is_job_active(const std::string& job);

struct AllocatedHost {
  std::string name;
  std::string address;
};

std::vector<AllocatedHost> hosts_of_job(const std::string& job);

/// Runs `command` on one host of a job, with all that the job has there, beside its other steps.
Program step_command(const std::string& job, const std::string& host, const Strings& command);

}  // namespace roost::cluster::launch
