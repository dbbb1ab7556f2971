// The command lines of a host's nodes and of its member of etcd.
#pragma once

#include "cluster/launch/plan.hpp"
#include "cluster/launch/process.hpp"

namespace roost::cluster::launch {

/// What one of a host's `count` nodes gets. GPUs are dealt out, or shared if there are too few.
Settings share_of(const Settings& asked, const Machine& machine, std::size_t index,
                  std::size_t count);

/// In the host's folder, unless an address could not hold that path.
std::filesystem::path socket_folder(const Plan& plan, const Host& host);
std::filesystem::path socket_path(const Plan& plan, const Host& host, const std::string& node);

/// The numeric address on which the host's processes listen.
std::string bound_address(const Host& host);

std::filesystem::path etcd_data(const Host& host);

Program node_program(const Plan& plan, const Host& host, std::size_t index);
Program etcd_program(const Plan& plan, const Host& host);

}  // namespace roost::cluster::launch
