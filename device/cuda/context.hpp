// What the operations of a CUDA device work with: its stream, pool and staging memory.
#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "device/cuda/runtime.hpp"
#include "device/device.hpp"

namespace roost::cuda {

/// Pinned memory that kernels read and write in place. For small requests that is much quicker
/// than a copy, which is one more step on the stream.
class Staging {
 public:
  static constexpr std::size_t capacity_bytes = std::size_t{16} << 20;
  /// Long transfers go in pieces of this size, so that the host fills one while another travels.
  static constexpr std::size_t piece_bytes = std::size_t{1} << 19;

  explicit Staging(cudaStream_t stream);

  /// Valid for the work that is queued before the next call, and to read that work's results.
  std::span<std::byte> allocate(std::size_t bytes);

  /// Stages one piece of `values` after another, for `queue_work(staged, count)`.
  template <class T, class QueueWork>
  void in_pieces(std::span<const T> values, QueueWork queue_work) {
    while (!values.empty()) {
      const std::size_t count = std::min(values.size(), piece_bytes / sizeof(T));
      auto* staged = reinterpret_cast<T*>(allocate(count * sizeof(T)).data());
      std::copy_n(values.data(), count, staged);
      queue_work(staged, static_cast<unsigned>(count));
      values = values.subspan(count);
    }
  }

  /// Waits for the stream, after which all of the memory is free again.
  void drain();

 private:
  cudaStream_t stream_;
  std::unique_ptr<void, cudaError_t (*)(void*)> memory_{nullptr, cudaFreeHost};
  std::size_t used_bytes_ = 0;
};

/// Copies `count` rows of `row_bytes` to places `stride` apart, and fills the gaps with zeros.
void copy_padded(void* to, std::size_t stride, const void* from, std::size_t row_bytes,
                 std::size_t count);

/// Made and destroyed with its GPU current.
class Context final : private Driver {
 public:
  Context(const DeviceOptions& options, int processors);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() override;

  [[nodiscard]] cudaStream_t stream() const { return stream_.get(); }
  [[nodiscard]] unsigned processors() const { return processors_; }
  BufferPool& pool() { return pool_; }
  Staging& staging() { return staging_; }
  void wait() { staging_.drain(); }

  /// Made on first use, which takes a tenth of a second.
  cublasHandle_t cublas();

 private:
  std::byte* allocate_slab(std::size_t bytes) override;
  void free_slab(std::byte* slab, std::size_t bytes) noexcept override;

  unsigned processors_;
  std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)> stream_;
  Staging staging_;
  BufferPool pool_;
  cublasHandle_t cublas_ = nullptr;
};

}  // namespace roost::cuda
