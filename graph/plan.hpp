// A program compiled for some shapes and devices: stages of kernels, and searches between them.
#pragma once

#include "device/compiler.hpp"
#include "graph/lower.hpp"
#include "graph/unpack.hpp"

namespace roost::graph {

/// Kernels that run one after another on one device.
struct Routine {
  /// An address is an offset from one of a run's bases: these two, the inputs, then the outputs.
  enum : std::int32_t { null_base = -1, arena_base, literals_base, first_input_base };

  struct Argument {
    std::int32_t base;
    std::size_t offset_bytes;
    // For `explain`. Unlike an address, a block is not used again for another value.
    std::int32_t block = -1;
    bool is_written = false;
  };

  struct Call {
    kernel::SharedCompiled kernel;
    std::size_t arguments;
    // For `explain`.
    std::string_view kind;
    std::string detail;
    std::vector<std::int32_t> origins;
    std::size_t written_bytes;
    std::shared_ptr<const kernel::Chain> chain;
  };

  std::vector<Call> calls;
  /// Those of all calls, end to end.
  std::vector<Argument> arguments;
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> output_bytes;
  /// The arena holds the intermediates, and after them the workspace that the kernels share.
  std::size_t scratch_bytes = 0;
  std::size_t workspace_bytes = 0;
  Tensor literals;
  Hash literals_hash{};
  std::vector<Site> sites;
  std::chrono::nanoseconds estimate{0};
  /// Only a task of the device touches it.
  mutable std::unique_ptr<kernel::Replay> replay;
};

/// How a packed or otherwise prepared weight is made from stored tensors.
struct Recipe {
  Routine routine;
  /// Says what is done to the routine's inputs, and nothing of which tensors those are.
  Hash hash;
  /// Set if the routine has one input, and loses nothing of it.
  Unpack unpack;
};

/// A routine for `each` rows is repeated over the request's inputs and the outputs, which have
/// `all`.
struct Slicing {
  std::int64_t each = 1;
  std::int64_t all = 1;

  [[nodiscard]] std::int64_t count() const { return (all + each - 1) / each; }
};

struct Stage {
  std::size_t device = 0;
  /// The feeds that it reads, recipes' inputs among them, and those that it makes.
  std::vector<std::size_t> reads;
  std::vector<std::size_t> outputs;

  Routine routine;
  Slicing slicing;
  /// For the routine's inputs that are no feed of the plan.
  std::map<std::size_t, Recipe> recipes;

  /// If set, it searches this table for the one feed that it reads, and has no routine.
  std::optional<std::string> table;
  std::int32_t origin = -1;
};

struct Plan {
  /// Each comes after those that it reads.
  std::vector<Stage> stages;
  /// The feeds that the stages make. They are numbered on from those of the situation.
  std::vector<Feed> made;
  /// The feed of each output of the lowering.
  std::vector<std::size_t> outputs;
  std::optional<Break> broken;
};

struct Target {
  std::span<Store* const> stores;
  /// What all of them can do.
  const kernel::Abilities* abilities;
  std::size_t home = 0;
  /// Whether the root graph's weights count as lying there.
  bool brings_weights = false;
  bool optimize = true;
};

Plan compile(const Program& program, const Situation& situation, const Lowering& lowering,
             const Target& target);

}  // namespace roost::graph
