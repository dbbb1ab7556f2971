// Decides which writes to one table may be on their way to disk at once.
#pragma once

#include <list>
#include <optional>
#include <vector>

#include "roost/request.hpp"

namespace roost {

/// A write that depends on the table's rows must see all writes ahead of it in the log. It may
/// still begin at once if those are known to touch other ids.
class WritesUnderWay {
  /// Sorted; unknown for a condition, or where there are many.
  using Ids = std::optional<std::vector<std::int64_t>>;

 public:
  using Handle = std::list<Ids>::iterator;

  [[nodiscard]] bool empty() const { return writes_.empty(); }
  [[nodiscard]] bool admits(const TableSpec& spec, const Request& next) const;

  Handle add(const Request& write);
  void remove(Handle write) { writes_.erase(write); }

 private:
  static Ids ids_of(const Request& write);

  std::list<Ids> writes_;
};

}  // namespace roost
