// The sequencer of a member's GPUs.
#include "cluster/links/turns.hpp"

namespace roost::cluster {

Later<Turns::Turn> Turns::take(int gpu, Deadline deadline) {
  std::list<Signal>& line = lines_[gpu];
  const auto place = line.emplace(line.end(), loop_);
  Turn turn(&*place, [&line, place](void*) {
    line.erase(place);
    if (!line.empty()) line.front().notify();
  });
  const auto waiting = place->until(deadline, [&] { return place == line.begin(); });
  const bool is_first = co_await waiting;
  if (!is_first) fail(ErrorKind::timeout, "cuda:{} is busy with other transfers", gpu);
  co_return std::move(turn);
}

}  // namespace roost::cluster
