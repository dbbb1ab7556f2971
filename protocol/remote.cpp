// Shares one connection among threads.
//
// A hop between threads costs as much as a round trip, so the connection has no fixed thread. A
// blocking caller that finds it idle drives it; otherwise a background thread does.
#include "protocol/remote.hpp"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "core/spin.hpp"
#include "core/text.hpp"
#include "protocol/link.hpp"
#include "protocol/loop.hpp"
#include "protocol/socket_stream.hpp"
#include "protocol/unix_socket.hpp"
#include "roost/limits.hpp"

namespace roost::protocol {
namespace {

constexpr int closing_patience_ms = 5000;

class Channel {
 public:
  explicit Channel(std::string path) : path_(std::move(path)) {}

  void submit(Request request, Deadline deadline, Callback done) {
    std::unique_lock lock(mutex_);
    if (closed_ || pending_ >= Limits::pending_requests) {
      const Error refusal =
          closed_ ? Error(ErrorKind::unavailable, "the client is closed")
                  : Error(ErrorKind::overloaded,
                          fmt::format("{} requests are pending on this client", pending_));
      lock.unlock();
      return done(refusal);
    }
    enqueue(std::move(request), deadline, std::move(done));
    if (driver_ == Driver::nobody) {
      release();
    } else if (queue_.size() == 1) {
      loop_.doorbell()->ring();
    }
  }

  /// Carries out `request` on this thread; or leaves it alone, if the connection is in use.
  std::optional<Reply> try_call(Request& request, Deadline deadline) {
    std::unique_lock lock(mutex_);
    if (closed_ || driver_ != Driver::nobody) return std::nullopt;
    std::optional<kj::WaitScope> scope;
    try {
      scope.emplace(loop_.events());
    } catch (const kj::Exception&) {
      return std::nullopt;  // This thread runs a KJ loop of the host's.
    }
    std::optional<Reply> reply;
    driver_ = Driver::caller;
    enqueue(std::move(request), deadline, [&reply](Reply answer) { reply = std::move(answer); });
    drive(lock, [&] { return reply.has_value(); });
    scope.reset();
    release();
    return reply;
  }

  /// The body of the background thread, which returns once the channel is closed and idle.
  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      turn_.wait(lock, [this] { return driver_ == Driver::background; });
      kj::WaitScope scope(loop_.events());
      drive(lock, [this] { return pending_ == 0; });
      if (closed_) {
        link_.reset();
        return scope.cancelAllDetached();
      }
      release();
    }
  }

  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    if (driver_ == Driver::nobody) release();
    loop_.doorbell()->ring();
  }

 private:
  enum class Driver { nobody, caller, background };
  using Queue = std::vector<std::tuple<Request, Deadline, Callback>>;

  void enqueue(Request request, Deadline deadline, Callback done) {
    queue_.emplace_back(std::move(request), deadline, std::move(done));
    ++pending_;
  }

  // Leaves what remains to the background thread.
  void release() {
    driver_ = pending_ > 0 || closed_ ? Driver::background : Driver::nobody;
    if (driver_ == Driver::background) turn_.notify_one();
  }

  // Runs the loop until `finished`, which is asked under the lock.
  template <class Finished>
  void drive(std::unique_lock<std::mutex>& lock, Finished finished) {
    while (!finished()) {
      taken_.swap(queue_);
      const int timeout_ms = closed_ ? closing_patience_ms : -1;
      lock.unlock();
      if (!taken_.empty()) {
        // The node may have gone while nobody watched. If so, these go to its successor.
        loop_.poll(0);
        run();
        for (auto& [request, deadline, done] : taken_)
          start(std::move(request), deadline, std::move(done));
        taken_.clear();
      } else if (!loop_.wait(timeout_ms)) {
        link_.reset();
      }
      run();
      lock.lock();
    }
  }

  void run() {
    loop_.run();
    if (link_ && link_->broken()) link_.reset();
  }

  void start(Request request, Deadline deadline, Callback done) {
    Callback counted = [this, done = std::move(done)](Reply reply) {
      --pending_;
      done(std::move(reply));
    };
    try {
      if (!link_) link_.emplace(socket_stream(loop_, connect_unix(path_)), quote(path_));
    } catch (...) {
      return counted(current_error());
    }
    link_->submit(std::move(request), deadline, std::move(counted));
  }

  const std::string path_;

  std::mutex mutex_;
  std::condition_variable turn_;
  Driver driver_ = Driver::nobody;
  Queue queue_;
  std::atomic<std::size_t> pending_ = 0;  // Raised only under the lock.
  bool closed_ = false;

  // These belong to the driver.
  Loop loop_;
  std::optional<Link> link_;
  Queue taken_;
};

class Remote final : public Endpoint {
 public:
  explicit Remote(const std::string& path)
      : channel_(std::make_shared<Channel>(anchor_socket_path(path))),
        thread_(start_thread("roost-client", [channel = channel_] { channel->work(); })) {}

  ~Remote() override {
    close();
    // In a child the handle may by now name another thread, so it is not even detached.
    if (forked()) new (&thread_) std::thread();
    if (thread_.joinable()) thread_.detach();
  }

  void submit(Request request, const CallOptions& options, Callback done) override {
    if (forked()) {
      return done(Error(ErrorKind::unavailable,
                        "this client was made before the process forked; connect again"));
    }
    channel_->submit(std::move(request), options.deadline, std::move(done));
  }

  Reply call(Request request, const CallOptions& options) override {
    if (!forked()) {
      if (std::optional<Reply> reply = channel_->try_call(request, options.deadline))
        return std::move(*reply);
    }
    Awaited<Reply> reply;
    submit(std::move(request), options, [&reply](Reply answer) { reply.set(std::move(answer)); });
    return reply.wait();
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

std::shared_ptr<Endpoint> remote_endpoint(const std::string& path) {
  connect_unix(path);  // A wrong address fails here rather than at the first call.
  return std::make_shared<Remote>(path);
}

}  // namespace roost::protocol
