// Keeps the data of objects that have lost their names until the runs that use them end.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "graph/execution.hpp"

namespace roost {

class Pins {
 public:
  void pin(const graph::Bindings& bindings) {
    for (const auto& [name, record] : bindings) ++uses_[record->version].runs;
  }

  /// Returns the objects whose data must now be freed.
  [[nodiscard]] std::vector<SharedRecord> unpin(const graph::Bindings& bindings) {
    std::vector<SharedRecord> unused;
    for (const auto& [name, record] : bindings) {
      const auto use = uses_.find(record->version);
      if (--use->second.runs > 0) continue;
      if (use->second.is_retired) unused.push_back(record);
      uses_.erase(use);
    }
    return unused;
  }

  /// No run will pin it again. Returns whether its data must be freed now.
  [[nodiscard]] bool retire(const Record& record) {
    const auto use = uses_.find(record.version);
    if (use != uses_.end()) use->second.is_retired = true;
    return use == uses_.end();
  }

 private:
  struct Use {
    std::size_t runs = 0;
    bool is_retired = false;
  };

  absl::flat_hash_map<std::uint64_t, Use> uses_;
};

}  // namespace roost
