// Lays several arrays out in one buffer, so that an operation allocates once.
#pragma once

#include <cstddef>
#include <cstdint>

#include "device/portable.hpp"

namespace roost {

/// Hands out consecutive, aligned arrays. Without a base it only measures them.
class Carver {
 public:
  explicit Carver(std::byte* base = nullptr) : base_(base) {}

  template <class T>
  T* take(std::size_t count) {
    const std::size_t start = bytes_;
    bytes_ += round_up(count * sizeof(T), 128);
    return base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + start);
  }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  std::byte* base_;
  std::size_t bytes_ = 0;
};

/// Runs `layout` once to measure, and again over memory from `source.allocate`, which it returns.
template <class Source, class Layout>
[[nodiscard]] auto carve(Source& source, Layout layout) {
  Carver measure;
  layout(measure);
  auto memory = source.allocate(measure.bytes());
  Carver carver(memory.data());
  layout(carver);
  return memory;
}

}  // namespace roost
