// Notices when a run has read a table both before and after a write.
#pragma once

#include "graph/execution.hpp"

namespace roost {

class TableWatch {
 public:
  TableWatch(const graph::Bindings& bindings, std::size_t devices) {
    for (const auto& [name, record] : bindings) {
      if (record->kind == ObjectKind::table) tables_.push_back(record.get());
    }
    seen_.resize(devices * tables_.size());
  }

  /// Does a task of the run. Tasks of different devices may be done at once.
  template <class Task>
  void observe(std::size_t device, const Store& store, const Task& task) {
    Seen* seen = seen_.data() + device * tables_.size();
    for (std::size_t i = 0; i < tables_.size(); ++i) seen[i].reads = store.uses(*tables_[i]).reads;
    task();
    for (std::size_t i = 0; i < tables_.size(); ++i) {
      const auto [reads, writes] = store.uses(*tables_[i]);
      if (reads == seen[i].reads) continue;
      if (seen[i].writes.value_or(writes) != writes) is_torn_ = true;
      seen[i].writes = writes;
    }
  }

  [[nodiscard]] bool is_torn() const { return is_torn_; }
  [[nodiscard]] std::span<const Record* const> tables() const { return tables_; }

 private:
  struct Seen {
    std::uint64_t reads = 0;
    /// When the run last read it.
    std::optional<std::uint64_t> writes;
  };

  std::vector<const Record*> tables_;
  /// For each device and table.
  std::vector<Seen> seen_;
  std::atomic<bool> is_torn_ = false;
};

}  // namespace roost
