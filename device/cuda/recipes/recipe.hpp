// Kernels as CUDA source with its launches. Nothing in this folder needs a toolkit or a driver.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "device/compiler.hpp"

namespace roost::cuda {

struct Gpu {
  int architecture = 90;  ///< Compute capability, times ten.
  int processors = 132;
};

/// A pointer that is known only at the launch.
struct Address {
  static constexpr int workspace = -1;
  static constexpr int faults = -2;

  int base = 0;  ///< One of the above, or an argument.
  std::size_t offset = 0;
};

/// In host memory that the GPU writes to.
struct FaultRecord {
  std::int64_t is_set = 0;
  kernel::Fault fault;
};

/// In the GPU's memory. Only the first thread to take it fills the record.
struct FaultGate {
  std::uint32_t is_taken = 0;
  FaultRecord* record = nullptr;
};

struct Pointers {
  std::span<void* const> arguments;
  void* workspace;
  FaultGate* faults;
};

/// One launch. Its source depends only on the class of a shape; the rest is in its parameters.
struct Step {
  static constexpr const char* function_name = "roost_kernel";
  /// Every GPU takes 4 KiB of parameters.
  static constexpr std::size_t most_words = 512;

  struct Parameters {
    std::array<std::uint64_t, most_words> words;
    std::array<void*, most_words> starts;  ///< As `cuLaunchKernel` takes them.
  };
  void bind(const Pointers& pointers, Parameters& parameters) const;

  std::string source;
  unsigned blocks_x = 1;
  unsigned blocks_y = 1;
  unsigned threads = 0;
  std::vector<std::uint64_t> words;  ///< A narrow parameter is the low bytes of one.
  std::vector<std::size_t> starts;   ///< The first word of each parameter.
  std::vector<std::pair<std::size_t, Address>> addresses;  ///< With the words that they go to.
};

struct Recipe {
  /// A new part of the workspace.
  Address reserve(std::size_t bytes);

  std::vector<Step> steps;
  std::size_t workspace_bytes = 0;
  std::string description;
  std::vector<std::array<std::int64_t, 4>> rings;
};

kernel::Abilities abilities_of(const Gpu& gpu);

/// A `Matmul` or `Conv` becomes a plain loop, which is right for all and quick only for small ones.
Recipe recipe_for(const kernel::Kernel& kernel, const Gpu& gpu);

struct Header {
  const char* name;
  const char* text;
};

/// All that a step's source includes.
std::span<const Header> kernel_headers();

}  // namespace roost::cuda
