// How the program reaches a node: its address, token, authorities and timeout.
#include "cli/access.hpp"

#include "cli/file.hpp"
#include "cluster/launch/launch.hpp"
#include "core/fail.hpp"
#include "protocol/token.hpp"

namespace roost::cli {
namespace {

constexpr std::size_t token_file_bytes = 4096;

// What the user has given comes before what the cluster's folder holds.
Common in_cluster(Common common) {
  const auto [address, token_file, ca] = cluster::launch::entrance(common.cluster);
  if (address.empty()) fail(ErrorKind::unavailable, "the cluster has never run");
  common.address = address;
  if (common.token_file.empty()) common.token_file = token_file;
  if (!common.ca && !ca.empty()) common.ca = ca;
  return common;
}

}  // namespace

std::optional<std::string> read_token_file(const Common& common) {
  if (common.token_file.empty()) return std::nullopt;
  // Errors leave the path out, since it may be the token itself, given by mistake.
  std::string token = protocol::trim_token(
      read_small_file(common.token_file, "the file that --token-file names", token_file_bytes));
  if (token.empty()) invalid("the file that --token-file names holds no token");
  return token;
}

Seconds call_timeout(const Common& common) {
  const Seconds timeout(common.timeout_seconds.value_or(Limits::default_timeout.count()));
  if (!(timeout.count() > 0)) invalid("--timeout is {}, but must be above 0", timeout.count());
  return timeout;
}

Client connect(const Common& given) {
  const Common common = given.cluster.empty() ? given : in_cluster(given);
  const Seconds timeout = call_timeout(common);
  const ConnectOptions options{
      .token = read_token_file(common), .ca = common.ca, .timeout = timeout};
  return roost::connect(common.address, options).with_timeout(timeout);
}

}  // namespace roost::cli
