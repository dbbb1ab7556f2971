// Loaded kernels, each made once however many threads ask for it.
#include "device/cuda/recipes/memory_cache.hpp"

namespace roost::cuda {

void MemoryCache::forget(std::string_view key, Entries& dropped) {
  if (const auto node = places_.extract(key))
    dropped.splice(dropped.end(), entries_, node.mapped());
}

MemoryCache::Value MemoryCache::get(const std::string& key, const std::function<Value()>& make) {
  Entries dropped;  // To unload a kernel may wait for the GPU, so it happens outside the lock.
  std::unique_lock lock(mutex_);
  if (const auto found = places_.find(key); found != places_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    const std::shared_future<Value> value = found->second->second;
    lock.unlock();
    return value.get();
  }
  std::promise<Value> promise;
  entries_.emplace_front(key, promise.get_future());
  places_.emplace(entries_.front().first, entries_.begin());
  if (entries_.size() > capacity_) forget(entries_.back().first, dropped);
  lock.unlock();
  try {
    Value value = make();
    promise.set_value(value);
    return value;
  } catch (...) {
    promise.set_exception(std::current_exception());
    const std::lock_guard relock(mutex_);
    forget(key, dropped);
    throw;
  }
}

}  // namespace roost::cuda
