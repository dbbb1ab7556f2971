// The one source of a device's buffers: best fit over slabs, within a budget.
#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <utility>

namespace roost {

/// Where a pool's slabs come from.
class Driver {
 public:
  virtual ~Driver() = default;

  /// Null if there is no room.
  virtual std::byte* allocate_slab(std::size_t bytes) = 0;
  /// Waits for queued work that may use the slab.
  virtual void free_slab(std::byte* slab, std::size_t bytes) noexcept = 0;
  /// Tells that work queued from now on no longer uses these bytes.
  virtual void buffer_returned(std::byte* /*data*/, std::size_t /*bytes*/) noexcept {}
};

/// Holds buffers that it can give up when their pool runs short.
class Reclaimer {
 public:
  virtual ~Reclaimer() = default;

  /// Any thread may ask.
  [[nodiscard]] virtual std::size_t reclaimable_bytes() const = 0;
  /// Returns one buffer to the pool. Called only while some bytes are reclaimable.
  virtual void reclaim() = 0;
};

class BufferPool;

/// Device memory that returns to its pool with its scope. It may return while queued work still
/// uses it, because whatever uses it next is queued behind that work.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer(std::move(other)).swap(*this);
    return *this;
  }
  ~Buffer();

  template <class T = std::byte>
  [[nodiscard]] T* data() const {
    return reinterpret_cast<T*>(data_);
  }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  friend class BufferPool;
  Buffer(BufferPool* pool, std::byte* data, std::size_t bytes)
      : pool_(pool), data_(data), bytes_(bytes) {}

  void swap(Buffer& other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
  }

  BufferPool* pool_ = nullptr;
  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
};

/// For one thread at a time, except that any thread may read the figures.
class BufferPool {
 public:
  static constexpr std::size_t alignment = 256;

  BufferPool(Driver& driver, std::string device_name, std::size_t budget_bytes);
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool() { trim(0); }

  /// Throws `exhausted`, with the figures.
  [[nodiscard]] Buffer allocate(std::size_t bytes);

  template <class T>
  [[nodiscard]] Buffer allocate(std::size_t count) {
    return allocate(count * sizeof(T));
  }

  void set_reclaimer(Reclaimer* reclaimer) { reclaimer_ = reclaimer; }

  /// What is free of the budget, or can be made so.
  [[nodiscard]] std::size_t available_bytes() const {
    return budget_bytes_ - used_bytes_ + reclaimable_bytes();
  }

  /// What data that cannot be evicted may still take. It leaves room for the searches and deletes
  /// of a full device, and for a restart to lay the same data out less tightly.
  [[nodiscard]] std::size_t storable_bytes() const;
  /// Throws `exhausted`, with the figures, if `bytes` are more than that.
  void check_storable(std::size_t bytes) const;
  /// The same for a buffer that has been given out already.
  void check_storable(const Buffer& buffer) const;
  /// While stored data is being put back, it may take all of the budget.
  void set_restoring(bool is_restoring) { is_restoring_ = is_restoring; }
  [[nodiscard]] bool is_restoring() const { return is_restoring_; }

  /// The largest buffer that needs nothing new from the driver.
  [[nodiscard]] std::size_t largest_gap() const {
    return free_by_size_.empty() ? 0 : free_by_size_.rbegin()->first;
  }

  /// Gives unused slabs back to the driver until at most `keep_bytes` lie idle.
  void trim(std::size_t keep_bytes) noexcept;

  [[nodiscard]] std::size_t budget_bytes() const { return budget_bytes_; }
  [[nodiscard]] std::size_t used_bytes() const { return used_bytes_; }
  [[nodiscard]] std::size_t reserved_bytes() const { return reserved_bytes_; }
  [[nodiscard]] std::size_t driver_allocations() const { return driver_allocations_; }

 private:
  friend class Buffer;

  struct Block {
    std::size_t bytes;
    std::byte* slab;
    std::size_t slab_bytes;
    bool free;
  };
  using Blocks = std::map<std::byte*, Block>;

  [[nodiscard]] std::size_t reclaimable_bytes() const {
    return reclaimer_ != nullptr ? reclaimer_->reclaimable_bytes() : 0;
  }
  [[nodiscard]] std::size_t kept_bytes() const;
  [[noreturn]] void refuse_to_store(std::size_t bytes, std::size_t taken) const;
  Blocks::iterator find_room(std::size_t bytes);
  Blocks::iterator best_fit(std::size_t bytes);
  Blocks::iterator add_slab(std::size_t bytes);
  Buffer take(Blocks::iterator block, std::size_t bytes);
  void give_back(std::byte* data) noexcept;
  void join_next(Blocks::iterator block) noexcept;

  Driver& driver_;
  Reclaimer* reclaimer_ = nullptr;
  bool is_restoring_ = false;
  std::string device_name_;
  std::size_t budget_bytes_;
  Blocks blocks_;
  std::set<std::pair<std::size_t, std::byte*>> free_by_size_;
  std::atomic<std::size_t> used_bytes_ = 0;
  std::atomic<std::size_t> reserved_bytes_ = 0;
  std::atomic<std::size_t> driver_allocations_ = 0;
};

}  // namespace roost
