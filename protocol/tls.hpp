// TLS 1.3 over a socket, by OpenSSL. KJ's own wrapper cannot check a numeric address.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "protocol/socket_stream.hpp"

struct ssl_ctx_st;
struct bio_method_st;

namespace roost::protocol {

/// Outlives its streams. Making one throws `invalid` if a file will not do.
class Tls {
 public:
  /// The first byte that a client sends, with which no small Cap'n Proto message starts.
  static constexpr int first_byte = 0x16;

  static Tls server(const std::string& certificate_file, const std::string& key_file);

  /// Trusts the authorities in that file, or else the system's.
  static Tls client(const std::optional<std::string>& authorities_file);

  [[nodiscard]] kj::Promise<Transport> accept(kj::Own<SocketStream> socket) const;

  /// Fails with `denied` unless the server proves that it is `host`.
  [[nodiscard]] kj::Promise<Transport> connect(kj::Own<SocketStream> socket,
                                               const std::string& host) const;

 private:
  Tls();

  std::shared_ptr<ssl_ctx_st> context_;
  std::shared_ptr<bio_method_st> socket_calls_;
};

}  // namespace roost::protocol
