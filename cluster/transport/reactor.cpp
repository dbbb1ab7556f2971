// CAF's multiplexer and TLS sessions, on a thread of their own.
#include "cluster/transport/reactor.hpp"

#include <openssl/err.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/network/default_multiplexer.hpp>
#include <caf/openssl/manager.hpp>
#include <caf/openssl/session.hpp>

#include "core/later.hpp"
#include "core/spin.hpp"
#include "core/threads.hpp"

namespace roost::cluster::transport {
namespace {

using caf::io::network::default_multiplexer;
using caf::io::network::operation;
using caf::io::network::rw_state;

constexpr std::chrono::microseconds spin_time{50};

/// CAF leaves OpenSSL's errors in the thread's queue, where one connection's would fail the next
/// call on any other. So they are taken out here.
[[noreturn]] void fail_with_tls_error() {
  const unsigned long code = ERR_peek_error();
  const char* reason = ERR_reason_error_string(code);
  ERR_clear_error();
  if (reason == nullptr || ERR_GET_REASON(code) == SSL_R_UNEXPECTED_EOF_WHILE_READING)
    fail(ErrorKind::unavailable, "it closed the connection");
  fail(ErrorKind::unavailable, "TLS failed: {}", reason);
}

/// A session blocks SIGPIPE for the length of each call, on the calling thread only.
class CafTls final : public Tls {
 public:
  CafTls(caf::actor_system& system, int socket, bool is_accepted) : socket_(socket) {
    try {
      session_ = caf::openssl::make_session(system, socket, is_accepted);
    } catch (const std::runtime_error& error) {
      ERR_clear_error();
      fail(ErrorKind::unavailable, "this node cannot use the cluster's folder: {}", error.what());
    }
    if (!session_) fail_with_tls_error();
  }

  bool shake_hands() override {
    // A read of nothing is "indeterminate" only after the handshake.
    std::size_t count = 0;
    return check(session_->read_some(count, socket_, nullptr, 0)) == rw_state::indeterminate;
  }

  std::size_t read(std::span<char> buffer) override {
    std::size_t count = 0;
    check(session_->read_some(count, socket_, buffer.data(), buffer.size()));
    return count;
  }

  bool write(std::string_view bytes) override {
    std::size_t count = 0;
    check(session_->write_some(count, socket_, bytes.data(), bytes.size()));
    return count > 0;
  }

 private:
  static rw_state check(rw_state state) {
    if (state == rw_state::failure) fail_with_tls_error();
    return state;
  }

  int socket_;
  caf::openssl::session_ptr session_;
};

class Handler final : public Watched, public caf::io::network::event_handler {
 public:
  Handler(default_multiplexer& multiplexer, Socket socket, std::function<void(bool)> ready)
      : event_handler(multiplexer, socket.release()), ready_(std::move(ready)) {}

  [[nodiscard]] int descriptor() const override { return fd(); }

  void wait_for(bool is_reading, bool is_writing) override {
    for (const auto& [kind, is_wanted] :
         {std::pair{operation::read, is_reading}, std::pair{operation::write, is_writing}})
      is_wanted ? backend().add(kind, fd(), this) : backend().del(kind, fd(), this);
  }

  void handle_event(operation kind) override {
    if (!is_over_) ready_(kind != operation::write);
  }

  void removed_from_loop(operation) override {}

  /// Closing alone would not end a connection that a forked child holds too.
  void graceful_shutdown() override {
    is_over_ = true;
    wait_for(false, false);
    shutdown(fd(), SHUT_RDWR);
  }

 private:
  std::function<void(bool)> ready_;
  bool is_over_ = false;
};

class CafReactor final : public Reactor {
 public:
  explicit CafReactor(const JoinFolder& join) {
    // CAF's own threads inherit this one's blocked signals.
    thread_ = start_thread("roost-network", [&] { live(join); });
    if (const Failure failure = started_.wait()) {
      thread_.join();
      throw Error(*failure);
    }
  }
  ~CafReactor() override { stop(); }

  void post(std::function<void()> action) override {
    if (thread_.joinable()) multiplexer_->post(std::move(action));
  }

  void stop() override {
    if (!thread_.joinable()) return;
    post([this] { is_stopping_ = true; });
    thread_.join();
  }

  std::shared_ptr<Watched> watch(Socket socket, std::function<void(bool)> ready) override {
    auto* handler = new Handler(*multiplexer_, std::move(socket), std::move(ready));
    handler->wait_for(true, false);
    return {handler, [this](Handler* ended) {
              ended->graceful_shutdown();
              ended_.emplace_back(ended);
            }};
  }

  std::shared_ptr<Watched> every(std::chrono::milliseconds period,
                                 std::function<void()> tick) override {
    Socket timer(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
    const int descriptor = timer.get();
    const timespec interval{period.count() / 1000, period.count() % 1000 * 1'000'000};
    const itimerspec schedule{interval, interval};
    if (timerfd_settime(descriptor, 0, &schedule, nullptr) != 0)
      fail(ErrorKind::exhausted, "cannot make a timer for the cluster's network");
    return watch(std::move(timer), [descriptor, tick = std::move(tick)](bool) {
      std::uint64_t ticks = 0;
      if (::read(descriptor, &ticks, sizeof ticks) > 0) tick();
    });
  }

  std::unique_ptr<Tls> secure(int socket, bool is_accepted) override {
    return std::make_unique<CafTls>(multiplexer_->system(), socket, is_accepted);
  }

 private:
  void live(const JoinFolder& join) {
    caf::actor_system_config config;
    std::optional<caf::actor_system> system;
    const Failure failure = attempt([&] {
      config.load<caf::io::middleman>().load<caf::openssl::manager>();
      config.openssl_cafile = join.authority();
      config.openssl_certificate = join.certificate();
      config.openssl_key = join.key();
      system.emplace(config.set("scheduler.policy", caf::atom("sharing"))
                         .set("scheduler.max-threads", 1)
                         .set("middleman.workers", 0)
                         .set("middleman.attach-utility-actors", true)
                         .set("middleman.manual-multiplexing", true));
      multiplexer_ = &dynamic_cast<default_multiplexer&>(system->middleman().backend());
    });
    started_.set(failure);
    if (failure) return;
    while (!is_stopping_) {
      if (!spin_until([this] { return multiplexer_->try_run_once(); }, spin_time))
        multiplexer_->run_once();
      // Until the end of a turn the multiplexer may have events for these.
      ended_.clear();
    }
  }

  Awaited<Failure> started_;
  default_multiplexer* multiplexer_ = nullptr;
  std::vector<std::unique_ptr<Handler>> ended_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Reactor> start_reactor(const JoinFolder& join) {
  return std::make_unique<CafReactor>(join);
}

}  // namespace roost::cluster::transport
