// Runs a communicator's transfers and its abort beside the loop.
#include "cluster/links/channel.hpp"

#include "core/threads.hpp"

namespace roost::cluster {
namespace {

/// Every one of the loop's workers may be waiting for a GPU, which in turn waits for this work. So
/// it gets a thread of its own, where what it holds is also dropped.
Later<Failure> start_at_once(Loop& loop, const char* name, std::function<void()> work) {
  struct Job {
    std::function<void()> work;
    std::thread thread;
    Failure failure;

    void run() { failure = attempt(std::exchange(work, nullptr)); }
  };
  const auto job = std::make_shared<Job>();
  job->work = std::move(work);
  attempt([&] { job->thread = start_thread(name, [job] { job->run(); }); });
  Later<Failure> ended;
  loop.offload([job] { job->thread.joinable() ? job->thread.join() : job->run(); },
               [job, ended] { ended.set(job->failure); });
  return ended;
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Later<Failure> Channel::transfer(Direction direction, GpuTensor tensor, Deadline deadline) {
  ++progress_.transfers;
  const Loop::Alarm alarm = loop_.at(deadline, [this] { abort(); });
  const auto moved = start_at_once(loop_, "roost-nccl", [&, communicator = communicator_] {
    communicator->transfer(direction, tensor.data, tensor.bytes());
  });
  Failure failure = co_await moved;
  if (!failure) co_return std::nullopt;
  if (loop_.now() >= deadline) failure = Error(ErrorKind::timeout, "NCCL took too long");
  abort();
  co_await aborted_;
  co_return failure;
}

void Channel::abort() {
  if (!communicator_) return;
  aborted_ = start_at_once(loop_, "roost-abort",
                           [communicator = std::move(communicator_)] { communicator->abort(); });
}

}  // namespace roost::cluster
