// Runs CUDA recipes on the host, so that machines without a GPU test the very source that one gets.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "device/cuda/recipes/recipe.hpp"
#include "tests/device/cuda/fibers.hpp"

namespace roost::test {

/// So few processors that small tensors are split as large ones are on a real GPU.
inline constexpr cuda::Gpu small_gpu{90, 2};

/// The distinct sources of the steps as one file, and the number N of each one's `roost_kernel_N`.
struct JoinedSources {
  explicit JoinedSources(std::span<const cuda::Recipe> recipes);

  std::string text;
  std::map<std::string, std::size_t> numbers;
};

/// A misaligned access, an index outside an array and a signed overflow all trap.
class Emulator {
 public:
  /// Calls the host's compiler once.
  explicit Emulator(std::span<const cuda::Recipe> recipes);

  /// `recipe` is one of those.
  std::optional<kernel::Fault> run(const cuda::Recipe& recipe, std::span<void* const> arguments);

 private:
  void run(const cuda::Step& step, const cuda::Pointers& pointers);

  JoinedSources sources_;
  std::unique_ptr<void, int (*)(void*)> library_;
  Fibers fibers_;
};

/// Bytes that end as near to a forbidden page as their alignment allows, and have no more of it.
class FencedBytes {
 public:
  /// All bits are set, which is a NaN.
  FencedBytes(std::size_t bytes, std::size_t alignment);

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::shared_ptr<void> pages_;
  std::byte* data_;
};

}  // namespace roost::test
