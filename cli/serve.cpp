// `roost serve`: runs a node until a signal ends it.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "cli/output.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "protocol/server.hpp"

namespace roost::cli {
namespace {

// The server listens where clients with the same ROOST_ADDRESS will look.
std::string socket_path(const Common& common, const ServeArgs& args) {
  constexpr std::string_view scheme = "unix:";
  if (!args.socket.empty()) {
    return args.socket.substr(args.socket.starts_with(scheme) ? scheme.size() : 0);
  }
  if (common.address.empty()) return "";
  if (!common.address.starts_with(scheme) || common.address == scheme) {
    invalid("cannot serve at {}; an address is unix:PATH", quote(common.address));
  }
  return common.address.substr(scheme.size());
}

}  // namespace

void run(const Common& common, const ServeArgs& args) {
  // Blocked before any thread starts, so that only `sigwait` receives them.
  sigset_t endings;
  sigemptyset(&endings);
  sigaddset(&endings, SIGINT);
  sigaddset(&endings, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  const ServerOptions options{.socket = socket_path(common, args)};
  const Client node = open(args.data, args.options);
  const RpcServer server(node, options);

  Strings names;
  Strings descriptions;
  for (const DeviceStats& device : node.stats().devices) {
    names.push_back(device.name);
    descriptions.push_back(fmt::format("{} ({})", device.name, device.description));
  }
  print_note("data is kept in memory only, and is lost when this server stops");
  print_result(
      common, {{"address", server.address()}, {"devices", names}, {"durable", false}},
      fmt::format("serving {} at {}", fmt::join(descriptions, ", "), printable(server.address())));

  int received = 0;
  sigwait(&endings, &received);
  // A second signal ends the process at once.
  pthread_sigmask(SIG_UNBLOCK, &endings, nullptr);
}

}  // namespace roost::cli
