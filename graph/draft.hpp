// Kernels in order, over blocks of memory that have no addresses yet.
#pragma once

#include "graph/ir.hpp"

namespace roost::graph {

struct Block {
  enum class Kind : std::uint8_t { scratch, feed, literal, output };
  Kind kind = Kind::scratch;
  std::size_t bytes = 0;
  /// Of the feed, or among the outputs.
  std::size_t index = 0;
  Tensor literal;
};

/// Where the elements of a value are. Offset and strides count elements.
struct Placed {
  int block = -1;
  std::int64_t offset = 0;
  Ints strides;
};

/// What a `Fault` means.
struct Site {
  std::int32_t origin;
  /// "{}" stands for the value.
  std::string message;
};

struct Draft {
  struct Argument {
    int block = -1;  ///< Without one, null.
    std::size_t offset_bytes = 0;
    bool is_written = false;

    bool operator==(const Argument&) const = default;
  };

  struct Call {
    kernel::Kernel kernel;
    std::vector<Argument> arguments;
    /// The steps of the program whose work it does.
    std::vector<std::int32_t> origins;
  };

  std::vector<Block> blocks;
  std::vector<Call> calls;
  std::vector<Site> sites;
};

inline Draft::Argument argument_at(const Placed& placed, DType dtype, bool is_written = false) {
  return {placed.block, placed.offset * size_of(dtype), is_written};
}

struct ScheduleOptions {
  bool fuse = true;
  /// Whether a feed outlasts the run.
  std::function<bool(std::size_t)> is_stored;
  /// Whether a step's products may round to TF32.
  std::function<bool(std::int32_t)> allows_tf32;
};

/// `ir` has no window, search or dead value. Each output gets a dense block of its own.
Draft schedule(const Ir& ir, const ScheduleOptions& options);

}  // namespace roost::graph
