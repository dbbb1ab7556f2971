// The endpoint of a node in another process: a channel, its thread, and a guard against forks.
#include "protocol/remote.hpp"

#include <unistd.h>

#include <utility>

#include "core/threads.hpp"
#include "protocol/channel.hpp"
#include "protocol/unix_socket.hpp"

namespace roost::protocol {
namespace {

Error made_before_fork() {
  return {ErrorKind::unavailable, "this client was made before the process forked; connect again"};
}

class Remote final : public Endpoint {
 public:
  explicit Remote(const Route& route)
      : channel_(std::make_shared<Channel>(route)),
        thread_(start_thread("roost-client", [channel = channel_] { channel->work(); })) {}

  ~Remote() override {
    close();
    // In a child the handle may by now name another thread, so it is not even detached.
    if (forked()) new (&thread_) std::thread();
    if (thread_.joinable()) thread_.detach();
  }

  void log_in(const ConnectOptions& options) {
    const Reply reply =
        channel_->call({std::nullopt, deadline_after(options.timeout)}, options.interrupted);
    if (const auto* error = std::get_if<Error>(&reply)) throw *error;
  }

  void submit(Request request, const CallOptions& options, Callback done) override {
    if (forked()) return done(made_before_fork());
    channel_->submit({std::move(request), options.deadline, std::move(done)});
  }

  Reply call(Request request, const CallOptions& options) override {
    if (forked()) return made_before_fork();
    return channel_->call({std::move(request), options.deadline}, options.interrupted);
  }

  void close() override {
    if (forked()) return;
    channel_->close();
    // A callback may hold the last copy of the client, and drop it on the background thread.
    if (std::this_thread::get_id() == thread_id_) return;
    std::call_once(joined_, [this] { thread_.join(); });
  }

 private:
  // A child shares its parent's socket and lacks its thread, so it must touch neither.
  [[nodiscard]] bool forked() const { return getpid() != process_; }

  const pid_t process_ = getpid();
  std::shared_ptr<Channel> channel_;
  std::thread thread_;
  const std::thread::id thread_id_ = thread_.get_id();
  std::once_flag joined_;
};

}  // namespace

// A wrong address or token fails here rather than at the first call.
std::shared_ptr<Endpoint> remote_endpoint(const std::string& address,
                                          const ConnectOptions& options) {
  const Route route(address, options);
  if (route.is_local()) connect_unix(route.path());
  auto remote = std::make_shared<Remote>(route);
  if (!route.is_local()) remote->log_in(options);
  return remote;
}

}  // namespace roost::protocol
