// Where a GPU is, and so whether NCCL may join it to another.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace roost::cluster {

/// What a process's environment makes of NCCL, which takes its interface from nowhere else.
enum class Binding : std::uint8_t { unusable, loopback, anywhere };

/// `variable` is as `getenv`.
Binding nccl_binding(const std::function<const char*(const char*)>& variable);

struct Site {
  /// The same for all processes that share a loopback interface.
  std::string host;
  std::string gpu;
  /// NCCL_HOSTID, with which two processes on one GPU pass for two hosts.
  std::string nccl_host;
  Binding binding = Binding::unusable;
  bool trusts_fabric = false;
  int nccl_version = 0;

  [[nodiscard]] bool may_use_nccl() const {
    return binding == Binding::loopback || (binding == Binding::anywhere && trusts_fabric);
  }
};

/// Why the two must use the members' connection; empty if they need not.
std::string objection_to_nccl(const Site& one, const Site& other);

}  // namespace roost::cluster
