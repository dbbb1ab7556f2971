// A client that writes messages straight to a socket, to send what Roost's own never does.
#pragma once

#include <arpa/inet.h>
#include <capnp/dynamic.h>
#include <capnp/rpc.capnp.h>
#include <capnp/serialize.h>
#include <fcntl.h>
#include <roost.capnp.h>
#include <sys/socket.h>

#include <array>

#include "protocol/tcp_socket.hpp"
#include "protocol/unix_socket.hpp"
#include "tests/protocol/support.hpp"

namespace roost::test {

/// A connection to a server's port on 127.0.0.1.
inline kj::AutoCloseFd dial(const RpcServer& server) {
  const sockaddr_in address{AF_INET,
                            htons(protocol::HostPort::parse(server.tcp_address()).port),
                            {htonl(INADDR_LOOPBACK)}};
  kj::AutoCloseFd connection(socket(AF_INET, SOCK_STREAM, 0));
  BOOST_REQUIRE(::connect(connection.get(), reinterpret_cast<const sockaddr*>(&address),
                          sizeof address) == 0);
  return connection;
}

using wire::Roost;
using Upload = wire::Connection::UploadParams;

inline std::string bytes_of(capnp::MessageBuilder& message) {
  const auto words = capnp::messageToFlatArray(message);
  return {words.asChars().begin(), words.asChars().end()};
}

// A blocking connection that has asked for the bootstrap capability, as question 0.
class RawPeer {
 public:
  explicit RawPeer(const std::string& path) : RawPeer(protocol::connect_unix(path)) {}

  explicit RawPeer(kj::AutoCloseFd socket) : socket_(kj::mv(socket)) {
    const timeval patience{.tv_sec = 30};
    fcntl(socket_.get(), F_SETFL, 0);
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    capnp::MallocMessageBuilder message;
    message.initRoot<capnp::rpc::Message>().initBootstrap();
    write(bytes_of(message));
    capnp::StreamFdMessageReader(socket_.get()).getRoot<capnp::rpc::Message>();
  }

  void write(const std::string& bytes) {
    send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  // The bytes of a call, whose parameters `fill` sets.
  template <class Interface = Roost, class Fill>
  std::string call(const char* name, Fill fill) {
    const auto method = capnp::Schema::from<Interface>().getMethodByName(name);
    capnp::MallocMessageBuilder message;
    auto call = message.initRoot<capnp::rpc::Message>().initCall();
    call.setQuestionId(++questions_);
    call.initTarget().initPromisedAnswer();
    call.setInterfaceId(capnp::typeId<Interface>());
    call.setMethodId(method.getOrdinal());
    fill(call.initParams().getContent().initAs<capnp::DynamicStruct>(method.getParamType()));
    return bytes_of(message);
  }

  // The reason that the next answer gives for failing, or "ok".
  std::string answer() {
    capnp::StreamFdMessageReader message(socket_.get());
    const auto root = message.getRoot<capnp::rpc::Message>();
    if (root.isAbort()) return root.getAbort().getReason().cStr();
    return root.getReturn().isException() ? root.getReturn().getException().getReason().cStr()
                                          : "ok";
  }

  std::string put(const std::function<void(wire::Tensor::Builder)>& fill) {
    write(call("put", [&](capnp::DynamicStruct::Builder params) {
      fill(params.as<Roost::PutParams>().initValue().initTensor());
    }));
    return answer();
  }

  std::string upload(std::uint64_t id, std::uint64_t size, std::uint64_t offset,
                     const std::string& data) {
    write(call<wire::Connection>("upload", [&](capnp::DynamicStruct::Builder params) {
      auto chunk = params.as<Upload>();
      chunk.setId(id);
      chunk.setSize(size);
      chunk.setOffset(offset);
      std::ranges::copy(data, chunk.initData(data.size()).begin());
    }));
    return answer();
  }

  // Calls a method of `Connection`, and returns the `answer`.
  std::string ask(
      const char* name,
      std::initializer_list<std::pair<const char*, capnp::DynamicValue::Reader>> params = {}) {
    write(call<wire::Connection>(name, [&](capnp::DynamicStruct::Builder to) {
      for (const auto& [field, value] : params) to.set(field, value);
    }));
    return answer();
  }

  [[nodiscard]] int fd() const { return socket_.get(); }

  // Stops writing, and says whether the server then ends the connection.
  bool finish() {
    shutdown(socket_.get(), SHUT_WR);
    return ended();
  }

  // Reads until the server ends the connection; false if it does not.
  bool ended() {
    std::array<char, 4096> ignored{};
    ssize_t count = 0;
    while ((count = recv(socket_.get(), ignored.data(), ignored.size(), 0)) > 0) {
    }
    return count == 0 || errno == ECONNRESET;
  }

 private:
  kj::AutoCloseFd socket_;
  std::uint32_t questions_ = 0;
};

inline std::string header(const std::vector<std::uint32_t>& entries) {
  return {reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof(std::uint32_t)};
}

inline void check_says(const std::string& answer, const std::string& start) {
  BOOST_TEST(answer.substr(0, start.size()) == start);
}

}  // namespace roost::test
