// Serves any `Client` to other processes, by the protocol in roost.capnp and over HTTP.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/log.hpp"
#include "roost/client.hpp"

namespace roost {

struct ServerOptions {
  /// The path of the Unix socket; if empty, `default_socket_path()`.
  std::string socket;
  /// "HOST:PORT" to listen on as well; port 0 picks a free one. It needs `token`, and any address
  /// but loopback needs TLS.
  std::string listen;
  /// Likewise for the KServe v2 protocol and metrics. The options below hold for both ports.
  std::string http;
  /// The secret that TCP clients present.
  std::string token;
  /// Paths of PEM files: the certificate followed by its chain, and its private key.
  std::string tls_cert;
  std::string tls_key;
  /// Memory for all uploads, downloads and unread answers. By default half of what is usable.
  std::optional<std::uint64_t> transfer_bytes;
  /// See their namesakes in `Limits`.
  std::size_t connections = Limits::connections;
  Seconds login_time = Limits::login_time;
  Seconds transfer_idle = Limits::transfer_idle;
  Seconds shutdown_time = Limits::shutdown_time;
  /// The id of the node's cluster, if it has one. Clients that are told so look for its members.
  std::string cluster;
  /// Is told of refused clients, overload and faults.
  Log log;
};

/// $XDG_RUNTIME_DIR/roost/roost.sock, or else roost-UID/roost.sock under $TMPDIR or /tmp.
std::string default_socket_path();

/// Throws what `RpcServer` would now, so that a host can fail before it opens its node.
void check_server_options(const ServerOptions& options);

/// Serves on a thread of its own. It leaves the process's signals and umask as they are.
class RpcServer {
 public:
  /// Listens on a socket of mode 0600 by the time that it returns, replacing one that a dead server
  /// left. Throws `conflict` if the path holds a live socket or any other file, or the port is
  /// taken; and `invalid`, before it listens at all, if the options are not safe.
  explicit RpcServer(Client client, const ServerOptions& options = {});
  RpcServer(const RpcServer&) = delete;
  RpcServer& operator=(const RpcServer&) = delete;

  /// Stops listening, answers the requests that the node has been given, and drops every
  /// connection. Waits and later requests are `unavailable`.
  ~RpcServer();

  /// "unix:PATH", as `connect` takes it.
  [[nodiscard]] std::string address() const;

  /// "HOST:PORT", with the port that was picked; empty without `listen`.
  [[nodiscard]] std::string tcp_address() const;
  /// Likewise for `http`.
  [[nodiscard]] std::string http_address() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace roost
