// A member's listener and all its connections, between the reactor's thread and the loop.
#include "cluster/transport/switchboard.hpp"

#include <algorithm>
#include <random>

#include "core/spin.hpp"

namespace roost::cluster::transport {
namespace {

/// Accepted connections that have not yet shown a certificate.
constexpr std::ptrdiff_t most_strangers = 128;

std::string random_name() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}", random(), random(), random());
}

}  // namespace

Switchboard::Switchboard(Loop& loop, const JoinFolder& join, Socket listener, Arrived arrived,
                         Ended ended)
    : loop_(loop),
      arrived_(std::move(arrived)),
      ended_(std::move(ended)),
      name_(random_name()),
      reactor_(start_reactor(join)) {
  Awaited<Failure> started;
  reactor_->post([&] {
    started.set(attempt([&] {
      ticker_ = reactor_->every(tick_period, [this] { tick(); });
      listener_ = reactor_->watch(std::move(listener), [this](bool) { accept(); });
    }));
  });
  if (const Failure failure = started.wait()) {
    close();
    throw Error(*failure);
  }
}

Switchboard::Line Switchboard::dial(const std::string& address) {
  Connection::Owner& owner = *this;
  auto line = std::make_shared<Connection>(*reactor_, owner,
                                           Connection::Hello{name_ + address, ++dialled_});
  reactor_->post([this, line] { lines_.push_back(line); });
  if (const Failure failure = attempt([&] { connect(line, parse_host_port(address)); }))
    reactor_->post([line, failure] { line->end(failure->what()); });
  return line;
}

void Switchboard::connect(const Line& line, const HostPort& address) {
  if (const auto numeric = numeric_address(address))
    return reactor_->post([line, numeric] { line->dial(*numeric); });
  const auto found = std::make_shared<std::pair<SocketAddress, Failure>>();
  loop_.offload([=] { found->second = attempt([&] { found->first = resolve(address); }); },
                [this, line, found] {
                  reactor_->post([=] {
                    found->second ? line->end(found->second->what()) : line->dial(found->first);
                  });
                });
}

Outbox::Ticket Switchboard::send(const Line& line, Message message, std::uint64_t lane) {
  if (unflushed_.empty()) {
    loop_.post([this] {
      for (const Line& due : std::exchange(unflushed_, {})) due->flush();
    });
  }
  if (std::ranges::find(unflushed_, line) == unflushed_.end()) unflushed_.push_back(line);
  return line->outbox.add(std::move(message), lane);
}

void Switchboard::hang_up(const Line& line) {
  reactor_->post([line] { line->end("it was dropped"); });
}

void Switchboard::close() {
  is_closed_ = true;
  reactor_->post([this] {
    listener_ = nullptr;
    ticker_ = nullptr;
    for (const Line& line : std::exchange(lines_, {})) line->finish("this node is closing");
  });
  reactor_->stop();
}

void Switchboard::accept() {
  const Failure failure = attempt([&] {
    std::optional<Socket> socket = accept_from(listener_->descriptor());
    if (!socket) return;
    const auto is_stranger = [](const Line& line) {
      return line->is_accepted() && !line->is_open();
    };
    if (std::ranges::count_if(lines_, is_stranger) >= most_strangers)
      (*std::ranges::find_if(lines_, is_stranger))->end("too many are waiting");
    Connection::Owner& owner = *this;
    lines_.emplace_back(std::make_shared<Connection>(*reactor_, owner))->watch(std::move(*socket));
  });
  // Without a free descriptor the listener stays readable, so it rests until the next tick.
  if (failure) listener_->wait_for(false, false);
}

void Switchboard::tick() {
  listener_->wait_for(true, false);
  for (const Line& line : std::vector(lines_)) line->tick();
}

/// Calls that still wait in a caller's older connection must not overtake those in its newer one.
bool Switchboard::admit(const Connection& connection) {
  const auto other = std::ranges::find_if(lines_, [&](const Line& line) {
    return line->is_accepted() && line->is_open() &&
           line->hello().caller == connection.hello().caller;
  });
  if (other == lines_.end()) return true;
  if ((*other)->hello().serial > connection.hello().serial) return false;
  (*other)->end("its caller has a newer connection");
  return true;
}

void Switchboard::arrived(Line line, std::vector<Message> messages) {
  loop_.post([this, line = std::move(line), messages = std::move(messages)]() mutable {
    for (Message& message : messages) {
      if (!is_closed_) arrived_(line, std::move(message));
    }
  });
}

void Switchboard::ended(Line line, std::string why) {
  if (std::erase(lines_, line) == 0 || line->is_accepted()) return;
  loop_.post([this, line = std::move(line), why = std::move(why)] {
    if (!is_closed_) ended_(line, why);
  });
}

}  // namespace roost::cluster::transport
