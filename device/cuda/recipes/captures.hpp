// When a sequence of launches is worth capturing, and which captures are kept.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

namespace roost::cuda {

/// A capture holds its addresses, so a sequence has one for each set of them that keeps coming
/// back.
template <class Graph>
class Captures {
 public:
  using Addresses = std::vector<void*>;
  static constexpr std::size_t capacity = 8;
  /// The host application can spoil a capture, so one failure does not end them.
  static constexpr int most_failures = 3;

  /// Null if the launches should be made singly. `capture()` returns null if it fails. A first run
  /// is never captured: libraries load their kernels during it.
  template <class Capture>
  std::shared_ptr<Graph> find(const Addresses& addresses, Capture capture) {
    auto found = std::ranges::find(entries_, addresses, &Entry::addresses);
    if (found == entries_.end()) {
      if (entries_.size() == capacity) drop_oldest();
      found = entries_.insert(entries_.end(), Entry{addresses});
    }
    std::rotate(entries_.begin(), found, found + 1);
    Entry& entry = entries_.front();
    ++entry.runs;
    if (entry.graph == nullptr && entry.runs > patience_ && failures_ < most_failures) {
      entry.graph = capture();
      entry.runs = 0;
      if (entry.graph == nullptr) ++failures_;
    }
    return entry.graph;
  }

 private:
  struct Entry {
    Addresses addresses;
    std::size_t runs = 0;  ///< Since it was first seen, or captured.
    std::shared_ptr<Graph> graph;
  };

  /// A capture costs several runs. Where they go before they have paid, the next must wait longer.
  void drop_oldest() {
    const Entry& oldest = entries_.back();
    if (oldest.graph != nullptr) patience_ = oldest.runs < 8 ? std::min(2 * patience_, 64UL) : 1;
    entries_.pop_back();
  }

  std::vector<Entry> entries_;  ///< The latest first.
  std::size_t patience_ = 1;
  int failures_ = 0;
};

}  // namespace roost::cuda
