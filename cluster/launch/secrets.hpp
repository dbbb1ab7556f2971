// A cluster's authority, certificates and token, which are made in the operator's folder.
#pragma once

#include <map>

#include "cluster/launch/plan.hpp"

namespace roost::cluster::launch {

/// Makes what is missing. With the operator's own etcd, it copies the operator's `certificates`.
void make_secrets(const std::filesystem::path& folder, const Plan& plan,
                  const std::filesystem::path& certificates);

/// What a host is given, by path in its folder. The authority's key is never among it.
std::map<std::string, std::string> secrets_for(const std::filesystem::path& folder,
                                               const Plan& plan, const Host& host);

}  // namespace roost::cluster::launch
