// Loaded kernels, each made once however many threads ask for it.
#pragma once

#include <functional>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace roost::cuda {

/// Keeps the most recently used. A thread waits only for the value that it asked for.
class MemoryCache {
 public:
  using Value = std::shared_ptr<const void>;

  explicit MemoryCache(std::size_t capacity) : capacity_(capacity) {}

  /// What `make` throws goes to all who are waiting, and is not kept.
  Value get(const std::string& key, const std::function<Value()>& make);

 private:
  using Entries = std::list<std::pair<std::string, std::shared_future<Value>>>;

  void forget(std::string_view key, Entries& dropped);

  std::size_t capacity_;
  std::mutex mutex_;
  Entries entries_;  ///< The latest first.
  std::unordered_map<std::string_view, Entries::iterator> places_;
};

}  // namespace roost::cuda
