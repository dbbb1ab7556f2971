// What may leave a device when its pool runs short, in one order of use.
#pragma once

#include <functional>
#include <list>

#include "device/device.hpp"

namespace roost {

/// Device memory that is neither evicted nor dropped while this lives. Its last copy must go inside
/// a `Store::Scope`, and before the object that it is of.
using Held = std::shared_ptr<const std::byte>;

class Residency;

/// Some bytes that never change, so a copy on the host stays valid beside the buffer.
class Resident {
 public:
  Resident() = default;
  Resident(const Resident&) = delete;
  Resident& operator=(const Resident&) = delete;
  ~Resident();

  [[nodiscard]] bool is_held() const { return holds_ > 0; }

  std::size_t bytes = 0;
  std::optional<Buffer> buffer;
  std::optional<Tensor> host;
  /// If it has this, it is not worth moving to the host, and is destroyed through this instead.
  std::function<void()> drop;

 private:
  friend class Residency;

  std::size_t holds_ = 0;
  Residency* listed_in_ = nullptr;
  std::list<Resident*>::iterator use_;
};

/// Gives the pool the buffer that was least recently used, of those that are listed and not held.
class Residency final : private Reclaimer {
 public:
  explicit Residency(Device& device);
  Residency(const Residency&) = delete;
  Residency& operator=(const Residency&) = delete;
  ~Residency() override;

  /// Its buffer, which nobody holds, may be reclaimed from now on.
  void list(Resident& resident);
  void unlist(Resident& resident);
  void touch(Resident& resident);

  /// Holds its buffer. `released` runs when each `Held` goes, and is told if that was the last.
  template <class Released>
  Held hold(Resident& resident, Released released) {
    return {take(resident), [this, &resident, released = std::move(released)](const std::byte*) {
              released(give_back(resident));
            }};
  }

  [[nodiscard]] std::uint64_t evictions() const { return evictions_; }

 private:
  [[nodiscard]] std::size_t reclaimable_bytes() const override { return reclaimable_bytes_; }
  void reclaim() override;

  const std::byte* take(Resident& resident);
  bool give_back(Resident& resident);
  void count(std::ptrdiff_t bytes);

  Device& device_;
  std::list<Resident*> use_order_;
  std::list<Resident*> held_;
  std::atomic<std::size_t> reclaimable_bytes_ = 0;
  std::atomic<std::uint64_t> evictions_ = 0;
};

}  // namespace roost
