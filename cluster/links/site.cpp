// The rules for where NCCL may be used, which neither encrypts nor authenticates.
#include "cluster/links/site.hpp"

#include <algorithm>
#include <string_view>

namespace roost::cluster {

Binding nccl_binding(const std::function<const char*(const char*)>& variable) {
  const auto is = [&](const char* name, std::initializer_list<std::string_view> values) {
    const char* value = variable(name);
    return std::ranges::count(values, std::string_view(value != nullptr ? value : "")) > 0;
  };
  // With the first every communicator meets at one port, and with the second none can be aborted.
  if (!is("NCCL_COMM_ID", {""}) || !is("NCCL_COMM_BLOCKING", {"", "0"})) return Binding::unusable;
  if (!is("NCCL_SOCKET_IFNAME", {"lo", "=lo"})) return Binding::anywhere;
  const bool has_other_network = !is("NCCL_NET", {"", "Socket", "socket"});
  return has_other_network ? Binding::unusable : Binding::loopback;
}

std::string objection_to_nccl(const Site& one, const Site& other) {
  if (!one.may_use_nccl() || !other.may_use_nccl()) {
    return "NCCL is missing, or is neither bound to loopback nor on a trusted fabric";
  }
  if (one.nccl_version != other.nccl_version) return "the versions of NCCL differ";
  if (one.binding != other.binding ||
      (one.binding == Binding::loopback && one.host != other.host)) {
    return "NCCL is bound to a loopback interface that the other node does not use";
  }
  if (one.gpu == other.gpu && one.nccl_host == other.nccl_host) {
    return "the nodes share a GPU and an NCCL_HOSTID";
  }
  return "";
}

}  // namespace roost::cluster
