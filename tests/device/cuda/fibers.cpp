// Runs the threads of a GPU's block on one thread of the host.
#include "tests/device/cuda/fibers.hpp"

#include <boost/context/fiber.hpp>
#include <cstring>
#include <stdexcept>
#include <vector>

namespace roost::test {
namespace {

using boost::context::fiber;

struct Meeting {
  unsigned round = 0;
  unsigned arrived = 0;
};

struct Thread {
  fiber resume;
  fiber scheduler;
  bool is_done = true;
  const Meeting* meeting = nullptr;
  unsigned round = 0;

  [[nodiscard]] bool can_run() const {
    return !is_done && (meeting == nullptr || meeting->round != round);
  }
  void pause() { scheduler = std::move(scheduler).resume(); }
};

struct Warp {
  Meeting meeting;
  /// A lane may make its next offer while others still read the last.
  std::array<std::array<Fibers::Offer, 32>, 2> offers;
};

}  // namespace

struct Fibers::State {
  void meet(Meeting& meeting, unsigned expected) {
    Thread& self = threads[current];
    self.meeting = &meeting;
    self.round = meeting.round;
    if (++meeting.arrived == expected) meeting = {meeting.round + 1, 0};
    self.pause();
  }

  void start(Thread& thread) {
    if (thread.resume) return;
    thread.resume = fiber([this, &thread](fiber&& scheduler) -> fiber {
      thread.scheduler = std::move(scheduler);
      while (true) {
        (*body)();
        thread.is_done = true;
        ++done;
        thread.pause();
      }
    });
  }

  bool run_lanes(unsigned warp, bool backwards) {
    bool has_moved = false;
    for (unsigned lane = 0; lane < 32; ++lane) {
      current = 32 * warp + (backwards ? 31 - lane : lane);
      Thread& thread = threads[current];
      if (!thread.can_run()) continue;
      thread.resume = std::move(thread.resume).resume();
      has_moved = true;
    }
    return has_moved;
  }

  std::array<Thread, 1024> threads;
  std::array<Warp, 32> warps;
  Meeting block;
  const std::function<void()>* body = nullptr;
  unsigned current = 0;
  unsigned count = 0;
  unsigned done = 0;
};

Fibers::Fibers() : state_(std::make_unique<State>()) {}
Fibers::~Fibers() = default;

void Fibers::run(unsigned threads, bool backwards, const std::function<void()>& body) {
  State& state = *state_;
  if (threads % 32 != 0 || threads > state.threads.size()) throw std::logic_error("a bad block");
  state.body = &body;
  state.count = threads;
  state.done = 0;
  for (unsigned i = 0; i < threads; ++i) {
    state.start(state.threads[i]);
    state.threads[i].is_done = false;
    state.threads[i].meeting = nullptr;
  }
  while (state.done < threads) {
    bool has_moved = false;
    for (unsigned warp = 0; warp < threads / 32; ++warp) {
      while (state.run_lanes(backwards ? threads / 32 - 1 - warp : warp, backwards))
        has_moved = true;
    }
    if (!has_moved) throw std::logic_error("threads wait for others that never come");
  }
}

const unsigned& Fibers::thread() const {
  return state_->current;
}

void Fibers::wait_for_block() {
  state_->meet(state_->block, state_->count);
}

const Fibers::Offer* Fibers::trade(const void* offer, std::size_t bytes) {
  Warp& warp = state_->warps[state_->current / 32];
  auto& offers = warp.offers[warp.meeting.round % 2];
  std::memcpy(&offers[state_->current % 32], offer, bytes);
  state_->meet(warp.meeting, 32);
  return offers.data();
}

}  // namespace roost::test
