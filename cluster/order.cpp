// Keeps the requests of one source in order where they touch the same name.
#include "cluster/order.hpp"

#include <set>

namespace roost::cluster {

struct Order::Phase {
  Mode mode;
  std::weak_ptr<Phase> before;
  std::vector<Later<Done>> followers;
};

Later<Order::Turn> Order::enter(const Touches& touches) {
  Turn turn;
  std::vector<Later<Done>> ahead;
  const auto join_lane = [&](const std::string& name, Mode mode) {
    join({touches.source, name}, mode, touches.holds_up, turn, ahead);
  };
  std::set<std::string_view> joined{""};
  for (const std::string& name : touches.writes) {
    if (joined.insert(name).second) join_lane(name, Mode::alone);
  }
  for (const std::string& name : touches.reads) {
    if (joined.insert(name).second) join_lane(name, Mode::reading);
  }
  if (touches.reads_anything) {
    join_lane("", touches.writes.empty() ? Mode::reading : Mode::alone);
  } else if (!touches.writes.empty()) {
    join_lane("", Mode::writing);
  }
  for (const Later<Done>& phase : ahead) co_await phase;
  co_return turn;
}

void Order::join(const Lane& lane, Mode mode, bool holds_up, Turn& turn,
                 std::vector<Later<Done>>& ahead) {
  const auto found = lanes_.find(lane);
  std::shared_ptr<Phase> last = found != lanes_.end() ? found->second.lock() : nullptr;
  const bool goes_with_last = last && last->mode == mode && mode != Mode::alone;
  if (const auto awaited = goes_with_last ? last->before.lock() : last) {
    ahead.push_back(awaited->followers.emplace_back());
  }
  if (!holds_up) return;
  if (!goes_with_last) {
    const auto end = [this, lane](Phase* ended) {
      const std::unique_ptr<Phase> phase(ended);
      if (const auto own = lanes_.find(lane); own != lanes_.end() && own->second.expired())
        lanes_.erase(own);
      if (phase->followers.empty()) return;
      loop_.post([followers = std::move(phase->followers)] {
        for (const Later<Done>& follower : followers) follower.set({});
      });
    };
    last = std::shared_ptr<Phase>(new Phase{mode, last}, end);
    lanes_[lane] = last;
  }
  turn.push_back(std::move(last));
}

}  // namespace roost::cluster
