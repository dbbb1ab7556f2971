// The endpoint of a node in another process: a channel, its thread, and a guard against forks.
#include "protocol/remote.hpp"

#include <unistd.h>

#include <utility>

#include "core/threads.hpp"
#include "protocol/channel.hpp"
#include "protocol/unix_socket.hpp"

namespace roost::protocol {
namespace {

constexpr Seconds local_greeting_time(2);

Error made_before_fork() {
  return {ErrorKind::unavailable, "this client was made before the process forked; connect again"};
}

class Remote final : public Endpoint {
 public:
  explicit Remote(const std::vector<Route>& routes)
      : channel_(std::make_shared<Channel>(routes)),
        thread_(start_thread("roost-client", [channel = channel_] { channel->work(); })) {}

  ~Remote() override {
    close();
    // In a child the handle may by now name another thread, so it is not even detached.
    if (forked()) new (&thread_) std::thread();
    if (thread_.joinable()) thread_.detach();
  }

  Reply greet(Seconds patience, const std::function<bool()>& interrupted) {
    return channel_->call({std::nullopt, deadline_after(patience)}, interrupted);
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
  const std::vector<Route> routes = parse_routes(address, options);
  const bool is_local = routes.size() == 1 && routes[0].is_local();
  if (is_local) connect_unix(routes[0].path());
  auto remote = std::make_shared<Remote>(routes);
  // A local node that listens will do, however busy it is. It is greeted all the same, so that the
  // client knows of other members before it needs them.
  const Seconds patience =
      is_local ? std::min(options.timeout, local_greeting_time) : options.timeout;
  const Reply reply = remote->greet(patience, options.interrupted);
  if (const auto* error = std::get_if<Error>(&reply); error != nullptr && !is_local) throw *error;
  return remote;
}

}  // namespace roost::protocol
