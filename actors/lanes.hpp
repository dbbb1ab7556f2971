// Keeps the order of the requests that write a name, and of those that must follow them.
#pragma once

#include <deque>
#include <map>

#include "actors/overlap.hpp"
#include "actors/ticket.hpp"
#include "store/record.hpp"

namespace roost {

/// A request enters all of its lanes at once, so all lanes agree on who is first.
class Lanes {
 public:
  /// Calls `start`, perhaps at once, when the request is first in each lane and the writes that are
  /// under way there allow.
  void enter(Strings names, SharedTicket ticket, std::function<void()> start);

  /// Within `start`: the request writes `name`, or only the rows of `table`, until the result is
  /// called.
  std::function<void()> occupy(const std::string& name, const Request& request,
                               SharedRecord table = nullptr);

  [[nodiscard]] bool empty() const { return lanes_.empty(); }

 private:
  struct Entry {
    Strings names;
    SharedTicket ticket;
    std::function<void()> start;
    /// Lanes that have not let it through yet.
    std::size_t awaited;
  };

  struct Lane {
    std::deque<std::shared_ptr<Entry>> waiting;
    WritesUnderWay writes;
    /// Set while those writes are all of its rows.
    SharedRecord table;
    bool has_let_first_through = false;
  };

  void advance();
  void advance(const std::string& name);

  std::map<std::string, Lane> lanes_;
  /// Lanes in which something has changed.
  std::deque<std::string> stirred_;
  bool is_advancing_ = false;
};

}  // namespace roost
