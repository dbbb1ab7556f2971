// One connection between two members: calls go one way, and replies the other.
#include "cluster/transport/connection.hpp"

#include <array>

namespace roost::cluster::transport {
namespace {

/// Silence is counted in ticks, so that a process which was itself frozen blames nobody.
constexpr std::size_t most_silent_ticks = std::chrono::seconds(3) / tick_period;
/// What one connection may do before the others have their turn.
constexpr std::size_t records_in_a_turn = 16;
constexpr std::size_t batches_in_a_turn = 4;
constexpr std::size_t batches_at_the_finish = 64;
constexpr std::string_view greeting = "roost members 1\n";

}  // namespace

void Connection::dial(const SocketAddress& address) {
  if (phase_ == Phase::ended) return;
  const Failure failure = attempt([&] {
    watch(begin_connecting(address));
    socket_->wait_for(true, true);
  });
  if (failure) end(failure->what());
}

void Connection::watch(Socket socket) {
  socket_ = reactor_.watch(std::move(socket), [this](bool is_readable) { advance(is_readable); });
}

void Connection::tick() {
  if (++silent_ticks_ > most_silent_ticks) return end("it has been silent for three seconds");
  if (!is_open() || has_written_.exchange(false) || outbox.waiting_bytes() > 0) return;
  outbox.add({Kind::heartbeat}, 0);
  advance(false);
}

void Connection::finish(const std::string& why) {
  if (const std::lock_guard lock(mutex_); is_open()) attempt([&] { write(batches_at_the_finish); });
  end(why);
}

void Connection::end(const std::string& why) {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(phase_, Phase::ended) == Phase::ended) return;
    tls_ = nullptr;
  }
  socket_ = nullptr;
  inbox_ = {};
  owner_.ended(shared_from_this(), why);
}

void Connection::flush() {
  if (outbox.waiting_bytes() <= frame_bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    bool is_done = false;
    if (lock) attempt([&] { is_done = !is_open() || write(1); });
    if (is_done) return;
  }
  if (is_advance_posted_.exchange(true)) return;
  reactor_.post([self = shared_from_this()] {
    self->is_advance_posted_ = false;
    if (self->is_open()) self->advance(false);
  });
}

void Connection::advance(bool is_readable) {
  const auto self = shared_from_this();
  std::vector<Message> arrived;
  const Failure failure = attempt([&] { step(is_readable, arrived); });
  std::erase_if(arrived,
                [&](const Message& message) { return !is_open() || message.kind < Kind::call; });
  if (!arrived.empty()) owner_.arrived(self, std::move(arrived));
  if (failure) end(failure->what());
}

void Connection::step(bool is_readable, std::vector<Message>& arrived) {
  const std::lock_guard lock(mutex_);
  if (phase_ == Phase::connecting) {
    check_connected(socket_->descriptor());
    tls_ = reactor_.secure(socket_->descriptor(), is_accepted_);
    phase_ = Phase::shaking_hands;
  }
  if (phase_ == Phase::shaking_hands) {
    if (!tls_->shake_hands()) return socket_->wait_for(true, false);
    phase_ = Phase::greeting;
    if (!is_accepted_) stage({Kind::hello, hello_.serial, {std::string(greeting) + hello_.caller}});
  }
  if (is_readable) read(arrived);
  if (phase_ == Phase::greeting && !arrived.empty()) greet(arrived.front());
  socket_->wait_for(true, !write(batches_in_a_turn));
}

void Connection::read(std::vector<Message>& arrived) {
  std::array<char, Tls::record_bytes> record;
  for (std::size_t turn = 0; turn < records_in_a_turn; ++turn) {
    const std::size_t count = tls_->read(record);
    if (count > 0) silent_ticks_ = 0;
    owner_.bytes_received += count;
    inbox_.take({record.data(), count}, arrived);
    // After a short record there is seldom more, and if there is, the socket stays readable.
    if (count < record.size()) return;
  }
}

void Connection::greet(const Message& first) {
  if (first.kind != (is_accepted_ ? Kind::hello : Kind::welcome) ||
      !first.packet.head.starts_with(greeting))
    fail(ErrorKind::unavailable, "it is not a member, or runs another version of Roost");
  if (is_accepted_) {
    hello_ = {first.packet.head.substr(greeting.size()), first.id};
    if (!owner_.admit(*this)) fail(ErrorKind::unavailable, "its caller has a newer connection");
    stage({Kind::welcome, 0, {std::string(greeting)}});
  }
  phase_ = Phase::open;
}

void Connection::stage(Message message) {
  Outbox alone;
  alone.add(std::move(message), 0);
  alone.fill(staged_);
}

/// Whether nothing is left to send.
bool Connection::write(std::size_t most_batches) {
  for (std::size_t batch = 0; can_write_; ++batch) {
    if (staged_.empty() && is_open()) outbox.fill(staged_);
    if (staged_.empty()) break;
    bool is_taken = false;
    if (batch < most_batches && attempt([&] { is_taken = tls_->write(staged_); })) {
      // What the peer sent before it left can still be read, and reading finds the end.
      can_write_ = false;
      break;
    }
    if (!is_taken) return false;
    has_written_ = true;
    owner_.bytes_sent += staged_.size();
    staged_.clear();
  }
  return true;
}

}  // namespace roost::cluster::transport
