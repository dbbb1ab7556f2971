// TLS 1.3 over a socket, by OpenSSL.
#include "protocol/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <cerrno>
#include <system_error>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "protocol/errors.hpp"

namespace roost::protocol {
namespace {

// Also empties this thread's queue of errors, which the host's own use of OpenSSL shares.
std::string take_reason() {
  const unsigned long code = ERR_peek_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::system_category().message(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "the connection was closed";
}

template <class T>
T* made(T* object) {
  if (object == nullptr) fail(ErrorKind::exhausted, "cannot set up TLS: {}", take_reason());
  return object;
}

// OpenSSL's own calls on a socket would raise SIGPIPE.
BIO_METHOD* new_socket_calls() {
  BIO_METHOD* calls = made(BIO_meth_new(BIO_TYPE_SOURCE_SINK, "roost socket"));
  BIO_meth_set_read(calls, [](BIO* bio, char* buffer, int size) -> int {
    const auto count = static_cast<SocketStream*>(BIO_get_data(bio))->receive_some(buffer, size);
    BIO_clear_retry_flags(bio);
    if (count < 0 && errno == EAGAIN) BIO_set_retry_read(bio);
    return count;
  });
  BIO_meth_set_write(calls, [](BIO* bio, const char* buffer, int size) -> int {
    iovec piece{const_cast<char*>(buffer), static_cast<size_t>(size)};
    const auto count = static_cast<SocketStream*>(BIO_get_data(bio))->send_some({&piece, 1});
    BIO_clear_retry_flags(bio);
    if (count < 0 && errno == EAGAIN) BIO_set_retry_write(bio);
    return count;
  });
  BIO_meth_set_ctrl(
      calls, [](BIO*, int command, long, void*) -> long { return command == BIO_CTRL_FLUSH; });
  return calls;
}

class TlsStream final : public kj::AsyncIoStream {
 public:
  TlsStream(kj::Own<SocketStream> socket, SSL_CTX* context, const BIO_METHOD* calls)
      : socket_(kj::mv(socket)), ssl_(made(SSL_new(context)), SSL_free) {
    BIO* bio = made(BIO_new(calls));
    BIO_set_data(bio, socket_.get());
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl(), bio, bio);
  }

  [[nodiscard]] SSL* ssl() const { return ssl_.get(); }

  static kj::Promise<Transport> handshake(kj::Own<TlsStream> stream) {
    auto done = stream->shake_hands();
    return done.then([stream = kj::mv(stream)]() mutable {
      SocketStream& socket = *stream->socket_;
      return Transport{socket, kj::mv(stream)};
    });
  }

  kj::Promise<size_t> tryRead(void* buffer, size_t least, size_t most) override {
    return socket_->loop().next_round().then(
        [=, this] { return receive(static_cast<char*>(buffer), least, most, 0); });
  }

  kj::Promise<void> write(const void* buffer, size_t size) override {
    ERR_clear_error();
    size_t count = 0;
    if (SSL_write_ex(ssl(), buffer, size, &count) == 1) return kj::READY_NOW;
    return ready(0).then([=, this] { return write(buffer, size); });
  }

  // Joined, since each piece would otherwise be a record and a packet of its own.
  kj::Promise<void> write(kj::ArrayPtr<const kj::ArrayPtr<const kj::byte>> pieces) override {
    size_t size = 0;
    for (auto piece : pieces) size += piece.size();
    auto joined = kj::heapArray<kj::byte>(size);
    kj::byte* end = joined.begin();
    for (auto piece : pieces) end = std::copy(piece.begin(), piece.end(), end);
    auto written = write(joined.begin(), size);
    return written.attach(kj::mv(joined));
  }

  kj::Promise<void> whenWriteDisconnected() override { return kj::NEVER_DONE; }

  // Messages carry their own lengths, so a cut shows without TLS's closing alert.
  void shutdownWrite() override { socket_->shutdownWrite(); }

 private:
  kj::Promise<void> shake_hands() {
    ERR_clear_error();
    const int result = SSL_do_handshake(ssl());
    if (result == 1) return kj::READY_NOW;
    const auto deny = [](const std::string& reason) {
      ERR_clear_error();
      return to_exception({ErrorKind::denied, reason});
    };
    if (const long verdict = SSL_get_verify_result(ssl()); verdict != X509_V_OK) {
      return deny(fmt::format(
          "its TLS certificate is not trusted ({}); it must name this host, and come from an "
          "authority of the system's or in the `ca` file (--ca, ROOST_CA)",
          X509_verify_cert_error_string(verdict)));
    }
    if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER) {
      return deny(
          "it does not speak TLS; if it is on this machine, connect to 127.0.0.1 without `ca` "
          "(--ca, ROOST_CA)");
    }
    return ready(result).then([this] { return shake_hands(); });
  }

  kj::Promise<size_t> receive(char* buffer, size_t least, size_t most, size_t done) {
    while (done < least) {
      ERR_clear_error();
      size_t count = 0;
      if (SSL_read_ex(ssl(), buffer + done, most - done, &count) != 1) {
        return ready(0).then([=, this] { return receive(buffer, least, most, done); });
      }
      done += count;
    }
    return done;
  }

  // Resolves when the call that returned `result` is worth repeating.
  kj::Promise<void> ready(int result) {
    const int need = SSL_get_error(ssl(), result);
    if (need == SSL_ERROR_WANT_READ) return socket_->watch().readable();
    if (need == SSL_ERROR_WANT_WRITE) return socket_->watch().writable();
    return disconnected("TLS: " + take_reason());
  }

  kj::Own<SocketStream> socket_;
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_;
};

}  // namespace

Tls::Tls()
    : context_(made(SSL_CTX_new(TLS_method())), SSL_CTX_free),
      socket_calls_(new_socket_calls(), BIO_meth_free) {
  ERR_clear_error();
  SSL_CTX_set_min_proto_version(context_.get(), TLS1_3_VERSION);
  SSL_CTX_set_read_ahead(context_.get(), 1);
  SSL_CTX_set_num_tickets(context_.get(), 0);
}

Tls Tls::server(const std::string& certificate_file, const std::string& key_file) {
  Tls tls;
  SSL_CTX* context = tls.context_.get();
  // By default OpenSSL would ask the terminal for a passphrase.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  if (SSL_CTX_use_certificate_chain_file(context, certificate_file.c_str()) != 1) {
    invalid("cannot use the TLS certificate {}: {}; it must be a PEM file", quote(certificate_file),
            take_reason());
  }
  if (SSL_CTX_use_PrivateKey_file(context, key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    invalid(
        "cannot use the TLS key {}: {}; it must be a PEM file of the certificate's key, without a "
        "passphrase",
        quote(key_file), take_reason());
  }
  return tls;
}

Tls Tls::client(const std::optional<std::string>& authorities_file) {
  Tls tls;
  SSL_CTX* context = tls.context_.get();
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  if (!authorities_file) {
    SSL_CTX_set_default_verify_paths(context);
  } else if (SSL_CTX_load_verify_file(context, authorities_file->c_str()) != 1) {
    invalid("cannot use the `ca` file {}: {}; it must hold PEM certificates",
            quote(*authorities_file), take_reason());
  }
  return tls;
}

kj::Promise<Transport> Tls::accept(kj::Own<SocketStream> socket) const {
  auto stream = kj::heap<TlsStream>(kj::mv(socket), context_.get(), socket_calls_.get());
  SSL_set_accept_state(stream->ssl());
  return TlsStream::handshake(kj::mv(stream));
}

kj::Promise<Transport> Tls::connect(kj::Own<SocketStream> socket, const std::string& host) const {
  auto stream = kj::heap<TlsStream>(kj::mv(socket), context_.get(), socket_calls_.get());
  SSL* ssl = stream->ssl();
  SSL_set_connect_state(ssl);
  SSL_set_hostflags(ssl,
                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  const bool numeric = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str()) == 1;
  // To OpenSSL, a leading dot stands for any subdomain.
  if (!numeric && (host.starts_with('.') || SSL_set1_host(ssl, host.c_str()) != 1 ||
                   SSL_set_tlsext_host_name(ssl, host.c_str()) != 1)) {
    return to_exception({ErrorKind::invalid, "no certificate can name this host"});
  }
  return TlsStream::handshake(kj::mv(stream));
}

}  // namespace roost::protocol
