// Where a node is and how to get in.
#include "protocol/route.hpp"

#include <cstdlib>
#include <string_view>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "protocol/errors.hpp"
#include "protocol/server.hpp"
#include "protocol/token.hpp"
#include "protocol/unix_socket.hpp"

namespace roost::protocol {
namespace {

// An empty value counts as none.
std::optional<std::string> setting(const std::optional<std::string>& given, const char* variable) {
  const char* inherited = secure_getenv(variable);
  std::string value = given.value_or(inherited != nullptr ? inherited : "");
  return value.empty() ? std::nullopt : std::optional(std::move(value));
}

}  // namespace

Route::Route(const std::string& address, const ConnectOptions& options) {
  constexpr std::string_view scheme = "unix:";
  if (address.empty() || address.starts_with(scheme)) {
    path_ =
        anchor_socket_path(address.empty() ? default_socket_path() : address.substr(scheme.size()));
    return;
  }
  // `roost serve` prints its address with this scheme.
  constexpr std::string_view tcp = "tcp:";
  const bool labelled = address.starts_with(tcp) && address.rfind(':') >= tcp.size();
  host_ = HostPort::parse(address.substr(labelled ? tcp.size() : 0));
  token_ = find_token(options.token);
  if (token_.empty()) {
    fail(ErrorKind::denied, "the node at {} needs a token (`token`, --token-file, ROOST_TOKEN)",
         name());
  }
  if (token_.size() > Limits::token_bytes) {
    fail(ErrorKind::denied, "the token is wrong: none has more than {} bytes", Limits::token_bytes);
  }
  const std::optional<std::string> authorities = setting(options.ca, "ROOST_CA");
  if (authorities || !host_->is_loopback()) tls_ = Tls::client(authorities);
}

kj::Promise<Transport> Route::dial(Loop& loop) const {
  const auto secure = [this](kj::Own<SocketStream> socket) -> kj::Promise<Transport> {
    if (tls_) return guarded([&] { return tls_->connect(kj::mv(socket), host_->host); });
    SocketStream& plain = *socket;
    return Transport{plain, kj::mv(socket)};
  };
  if (host_) return connect_tcp(loop, *host_).then(kj::cp(secure));
  return guarded([&] { return secure(kj::heap<SocketStream>(loop, connect_unix(path_))); });
}

std::string Route::name() const {
  return host_ ? host_->text() : quote(path_);
}

}  // namespace roost::protocol
