// The server's thread: accepts connections, and brings the node's replies back to them.
#include "protocol/server.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "protocol/loop.hpp"
#include "protocol/session.hpp"
#include "protocol/socket_stream.hpp"
#include "protocol/unix_socket.hpp"

namespace roost {
namespace protocol {
namespace {

// Turns a client's callbacks, which run on any thread, into promises of this thread's loop.
class Relay {
 public:
  Relay(Client client, const Loop& loop) : client_(std::move(client)) {
    mailbox_->doorbell = loop.doorbell();
  }

  kj::Promise<kj::Own<Reply>> ask(Request request, Deadline deadline) {
    const std::uint64_t ticket = next_ticket_++;
    client_.endpoint().submit(std::move(request), {deadline},
                              [mailbox = mailbox_, ticket](Reply reply) {
                                std::unique_lock lock(mailbox->mutex);
                                const bool first = mailbox->replies.empty();
                                mailbox->replies.emplace_back(ticket, std::move(reply));
                                lock.unlock();
                                if (first && std::this_thread::get_id() != mailbox->owner)
                                  mailbox->doorbell->ring();
                              });
    auto pair = kj::newPromiseAndFulfiller<kj::Own<Reply>>();
    waiting_.emplace(ticket, kj::mv(pair.fulfiller));
    deliver();  // A brief request has been answered already.
    return kj::mv(pair.promise);
  }

  void deliver() {
    {
      const std::lock_guard lock(mailbox_->mutex);
      arrived_.swap(mailbox_->replies);
    }
    for (auto& [ticket, reply] : arrived_) {
      if (auto entry = waiting_.extract(ticket))
        entry.mapped()->fulfill(kj::heap<Reply>(std::move(reply)));
    }
    arrived_.clear();
  }

 private:
  using Replies = std::vector<std::pair<std::uint64_t, Reply>>;

  // Shared with the callbacks, which may run after the server has gone.
  struct Mailbox {
    std::thread::id owner = std::this_thread::get_id();
    std::shared_ptr<Doorbell> doorbell;
    std::mutex mutex;
    Replies replies;
  };

  Client client_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  Replies arrived_;
  std::uint64_t next_ticket_ = 0;
  std::unordered_map<std::uint64_t, kj::Own<kj::PromiseFulfiller<kj::Own<Reply>>>> waiting_;
};

class Acceptor final : kj::TaskSet::ErrorHandler {
 public:
  Acceptor(Loop& loop, int listener, Watch& watch, const Ask& ask, TransferBudget& budget)
      : loop_(loop), listener_(listener), watch_(watch), ask_(ask), budget_(budget), tasks_(*this) {
    tasks_.add(listen());
  }

 private:
  kj::Promise<void> listen() {
    accept_all();
    return watch_.readable().then([this] { return listen(); });
  }

  void accept_all() {
    while (true) {
      kj::AutoCloseFd socket(accept4(listener_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (socket.get() < 0) return;
      auto session = kj::evalNow(
          [&] { return serve_session(socket_stream(loop_, kj::mv(socket)), ask_, budget_); });
      // A client that found the process out of descriptors can have this one.
      tasks_.add(session.then([this] { return kj::evalLast([this] { accept_all(); }); }));
    }
  }

  // A connection that fails is closed, and concerns no other.
  void taskFailed(kj::Exception&& /*exception*/) override {}

  Loop& loop_;
  int listener_;
  Watch& watch_;
  const Ask& ask_;
  TransferBudget& budget_;
  kj::TaskSet tasks_;
};

std::uint64_t host_bytes() {
  return static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

}  // namespace
}  // namespace protocol

class RpcServer::Impl {
 public:
  Impl(Client client, const ServerOptions& options)
      : client_(std::move(client)),
        path_(options.socket.empty() ? default_socket_path() : options.socket),
        listener_(path_),
        watch_(loop_, listener_.fd()),
        budget_(options.transfer_bytes.value_or(protocol::host_bytes() / 2)),
        thread_(protocol::start_thread("roost-server", [this] { serve(); })) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    stopping_ = true;
    loop_.doorbell()->ring();
    thread_.join();
  }

  [[nodiscard]] std::string address() const { return "unix:" + path_; }

 private:
  void serve() {
    kj::WaitScope scope(loop_.events());
    protocol::Relay relay(client_, loop_);
    const protocol::Ask ask = std::bind_front(&protocol::Relay::ask, &relay);
    {
      const protocol::Acceptor acceptor(loop_, listener_.fd(), watch_, ask, budget_);
      while (!stopping_) {
        loop_.wait();
        relay.deliver();
        loop_.run();
      }
    }
    scope.cancelAllDetached();  // Calls in progress outlive their connections.
  }

  Client client_;  // First, so that the socket has gone before a last copy closes the node.
  std::string path_;
  protocol::UnixListener listener_;
  protocol::Loop loop_;
  protocol::Watch watch_;
  protocol::TransferBudget budget_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

RpcServer::RpcServer(Client client, const ServerOptions& options)
    : impl_(std::make_unique<Impl>(std::move(client), options)) {}

RpcServer::~RpcServer() = default;

std::string RpcServer::address() const {
  return impl_->address();
}

std::string RpcServer::tcp_address() const {
  return "";
}

}  // namespace roost
