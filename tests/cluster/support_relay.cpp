// Stands between a caller and a server on loopback, to break their connections in chosen ways.
#include "tests/cluster/support_relay.hpp"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <vector>

namespace roost::cluster::test {
namespace {

using transport::Socket;

void wait_for(const Socket& socket, short events) {
  pollfd wanted{socket.get(), events};
  if (poll(&wanted, 1, 30'000) != 1) throw std::runtime_error("a socket stayed silent");
}

Socket blocking(Socket socket) {
  fcntl(socket.get(), F_SETFL, 0);
  return socket;
}

/// Whether the connection goes on.
bool pass(const Socket& from, const Socket& to, bool is_lost) {
  std::array<char, 1 << 16> bytes;
  const ssize_t count = recv(from.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  if (count < 0 && errno == EAGAIN) return true;
  return count > 0 && !is_lost && send(to.get(), bytes.data(), count, MSG_NOSIGNAL) == count;
}

}  // namespace

Socket listen_on_loopback() {
  return transport::listen_at(transport::resolve({"127.0.0.1"}));
}

std::string address_of(const Socket& listener) {
  return to_string(HostPort{"127.0.0.1", transport::port_of(listener)});
}

Socket connect_to(const transport::SocketAddress& address) {
  Socket socket = transport::begin_connecting(address);
  wait_for(socket, POLLOUT);
  return blocking(std::move(socket));
}

Socket accept_one(const Socket& listener) {
  wait_for(listener, POLLIN);
  return blocking(transport::accept_from(listener.get()).value());
}

Relay::Relay(const std::string& target)
    : target_(transport::resolve(parse_host_port(target))),
      listener_(listen_on_loopback()),
      thread_([this](const std::stop_token& stop) {
        while (!stop.stop_requested()) turn();
      }) {}

std::string Relay::address() const {
  return address_of(listener_);
}

void Relay::set(Fault fault) {
  const std::lock_guard lock(mutex_);
  for (Pair& pair : pairs_) pair.fault = fault;
}

void Relay::turn() {
  std::vector<pollfd> wanted{{listener_.get(), POLLIN}};
  std::unique_lock lock(mutex_);
  for (const Pair& pair : pairs_) {
    if (pair.fault == Fault::frozen) continue;
    wanted.insert(wanted.end(), {{pair.caller.get(), POLLIN}, {pair.server.get(), POLLIN}});
  }
  lock.unlock();
  poll(wanted.data(), wanted.size(), 10);
  lock.lock();
  if (auto caller = transport::accept_from(listener_.get()))
    pairs_.push_back({blocking(std::move(*caller)), connect_to(target_)});
  pairs_.remove_if([](const Pair& pair) {
    return pair.fault != Fault::frozen &&
           !(pass(pair.caller, pair.server, false) &&
             pass(pair.server, pair.caller, pair.fault == Fault::loses_answer));
  });
}

}  // namespace roost::cluster::test
