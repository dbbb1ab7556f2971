// Keeps the order of the requests that write a name, and of those that must follow them.
#include "actors/lanes.hpp"

#include <algorithm>

namespace roost {

void Lanes::enter(Strings names, SharedTicket ticket, std::function<void()> start) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  const std::size_t count = names.size();
  const auto entry =
      std::make_shared<Entry>(Entry{std::move(names), std::move(ticket), std::move(start), count});
  for (const std::string& name : entry->names) {
    lanes_[name].waiting.push_back(entry);
    stirred_.push_back(name);
  }
  advance();
}

std::function<void()> Lanes::occupy(const std::string& name, const Request& request,
                                    SharedRecord table) {
  const auto lane = lanes_.find(name);
  lane->second.table = std::move(table);
  return [this, lane, write = lane->second.writes.add(request)] {
    lane->second.writes.remove(write);
    stirred_.push_back(lane->first);
    advance();
  };
}

void Lanes::advance() {
  // A flow that is refused at once comes back here before it has been left.
  if (std::exchange(is_advancing_, true)) return;
  for (; !stirred_.empty(); stirred_.pop_front()) advance(stirred_.front());
  is_advancing_ = false;
}

void Lanes::advance(const std::string& name) {
  const auto found = lanes_.find(name);
  if (found == lanes_.end()) return;
  Lane& lane = found->second;
  if (lane.waiting.empty()) {
    if (lane.writes.empty()) lanes_.erase(found);
    return;
  }
  const std::shared_ptr<Entry> first = lane.waiting.front();
  const bool is_clear =
      lane.writes.empty() ||
      (lane.table && lane.writes.admits(lane.table->table, first->ticket->request()));
  if (!is_clear || std::exchange(lane.has_let_first_through, true) || --first->awaited > 0) return;
  for (const std::string& own : first->names) {
    Lane& left = lanes_.at(own);
    left.waiting.pop_front();
    left.has_let_first_through = false;
    stirred_.push_back(own);
  }
  first->start();
}

}  // namespace roost
