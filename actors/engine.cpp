// Admits requests, and sends each straight to a device's actor or else to the coordinator.
#include "actors/engine.hpp"

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/logger.hpp>
#include <caf/send.hpp>
#include <condition_variable>

#include "actors/messages.hpp"
#include "actors/turn.hpp"
#include "core/fail.hpp"
#include "core/requests.hpp"
#include "core/spin.hpp"
#include "core/text.hpp"
#include "roost/limits.hpp"

namespace roost {
namespace {

using namespace std::chrono_literals;

/// A caller that does not wait still does work that costs less than handing it over.
constexpr std::chrono::nanoseconds submit_patience = 25us;
/// Beside longer work a hop is nothing, and the caller stays free to give up.
constexpr std::chrono::nanoseconds call_patience = 50ms;

/// The actor system and what lives in it.
struct Actors {
  Actors(std::vector<std::unique_ptr<Device>> opened, Directory& directory,
         std::atomic<std::uint64_t>& batches)
      // A thread for each device's job, and two for merges and busy actors. The other policy polls.
      : system(config.set("scheduler.policy", caf::atom("sharing"))
                   .set("scheduler.max-threads", opened.size() + 2)) {
    for (auto& device : opened) {
      auto store = std::make_shared<Store>(std::move(device));
      devices.push_back({spawn_device_actor(system, store, batches), store});
    }
    coordinator = spawn_coordinator(system, directory, devices);
    // CAF leaves a reference on this thread, for which closing on any other would wait for ever.
    caf::logger::set_current_actor_system(nullptr);
  }
  Actors(const Actors&) = delete;
  Actors& operator=(const Actors&) = delete;

  ~Actors() {
    caf::anon_send_exit(coordinator, caf::exit_reason::user_shutdown);
    for (const DeviceHandle& device : devices) {
      caf::anon_send_exit(device.actor, caf::exit_reason::user_shutdown);
    }
  }

  caf::actor_system_config config;
  caf::actor_system system;
  std::vector<DeviceHandle> devices;
  CoordinatorActor coordinator;
};

class Engine final : public Endpoint {
 public:
  explicit Engine(std::vector<std::unique_ptr<Device>> devices)
      : actors_(std::make_unique<Actors>(std::move(devices), directory_, batches_)) {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() override { Engine::close(); }

  void submit(Request request, Callback done) override {
    serve(std::move(request), std::move(done), submit_patience, [] { return false; });
  }

  Reply call(Request request) override {
    Awaited<Reply> reply;
    serve(
        std::move(request), [&](Reply value) { reply.set(std::move(value)); }, call_patience,
        [&] { return reply.is_set(); });
    return reply.wait();
  }

  void close() override {
    const std::lock_guard one_closer(close_mutex_);
    {
      std::unique_lock lock(mutex_);
      closed_ = true;
      drained_.wait(lock, [&] { return pending_ == 0 && callers_ == 0; });
    }
    actors_.reset();
  }

 private:
  void serve(Request request, Callback done, std::chrono::nanoseconds patience,
             const std::function<bool()>& satisfied) {
    if (const auto refusal = admit()) return done(*refusal);
    {
      Turn turn(actors_->system);
      route({std::make_shared<const Request>(std::move(request)),
             [this, done = std::move(done)](Reply reply) {
               done(std::move(reply));
               count_down(pending_);
             }},
            turn);
      turn.take(patience, satisfied);
    }
    count_down(callers_);
  }

  std::optional<Error> admit() {
    const std::lock_guard lock(mutex_);
    if (closed_) return Error(ErrorKind::unavailable, "the node is closed");
    ++requests_;
    if (pending_ >= Limits::pending_requests) {
      return Error(ErrorKind::overloaded, fmt::format("{} requests are waiting", pending_));
    }
    ++pending_;
    ++callers_;
    return std::nullopt;
  }

  void count_down(std::size_t& count) {
    const std::lock_guard lock(mutex_);
    if (--count == 0 && closed_) drained_.notify_all();
  }

  void route(Call call, Turn& turn) {
    const auto keep = call.request;
    const Request& request = *keep;
    std::optional<Reply> reply;
    const auto direct = [&](const Entry* entry) {
      if (binds_name(request)) return false;
      reply = reply_from(entry, request);
      if (reply) return true;
      if (entry->devices.size() > 1) return false;
      post(actors_->devices[entry->devices[0]].actor, std::move(call), turn);
      return true;
    };
    try {
      if (const auto* list = std::get_if<List>(&request)) {
        reply = Names{directory_.list(list->prefix)};
      } else if (is_any_of<GetStats>(request)) {
        reply = stats();
      } else {
        check_name("object", name_in(request));
        directory_.route(name_in(request), direct,
                         [&] { post(actors_->coordinator, std::move(call), turn); });
      }
    } catch (const Error& error) {
      reply = error;
    }
    if (reply) call.done(std::move(*reply));
  }

  [[nodiscard]] Stats stats() const {
    Stats stats{requests_, batches_};
    for (const DeviceHandle& device : actors_->devices)
      stats.devices.push_back(device.store->stats());
    return stats;
  }

  Directory directory_;
  std::atomic<std::uint64_t> requests_ = 0;
  std::atomic<std::uint64_t> batches_ = 0;
  std::mutex close_mutex_;
  std::mutex mutex_;
  std::condition_variable drained_;
  bool closed_ = false;
  std::size_t pending_ = 0;
  /// Threads of clients that are at work in the actor system.
  std::size_t callers_ = 0;
  std::unique_ptr<Actors> actors_;
};

}  // namespace

std::shared_ptr<Endpoint> start_engine(std::vector<std::unique_ptr<Device>> devices) {
  return {new Engine(std::move(devices)), [](Engine* engine) {
            // A callback may hold the last client, and closing waits for that callback's thread.
            if (Turn::is_running()) {
              std::thread([engine] { delete engine; }).detach();
            } else {
              delete engine;
            }
          }};
}

}  // namespace roost
