// A kernel with its arguments and its right results, which any back end can be checked against.
#pragma once

#include <functional>
#include <random>
#include <string>

#include "device/device.hpp"
#include "tests/support/kernel_reference.hpp"

namespace roost::test {

class KernelCase {
 public:
  /// The value of an element, given its place.
  using Fill = std::function<Number(std::int64_t)>;
  /// Runs `kernel`. Its arguments lie in `memory`, which is aligned to 256 bytes.
  using Runner = std::function<std::optional<kernel::Fault>(
      const kernel::Kernel& kernel, std::span<void* const> arguments, std::span<std::byte> memory)>;

  explicit KernelCase(std::string name, std::uint64_t seed = 0)
      : name(std::move(name)), random(seed) {}

  /// Adds an argument that points at element `origin` of `count`, and gives its number. Without
  /// `fill` it holds junk, and without elements it is null.
  int add_argument(DType dtype, std::int64_t count, const Fill& fill = {}, std::int64_t origin = 0);
  /// Runs the reference, once the kernel and its arguments are complete.
  KernelCase& solve();
  /// What is wrong with the results or the bytes around them, or "" if nothing is.
  [[nodiscard]] std::string mistake(const Runner& runner) const;

  /// From `low` to `high`, both included.
  std::int64_t draw(std::int64_t low, std::int64_t high);
  Fill integers(std::int64_t low, std::int64_t high);
  Fill reals(double low, double high);

  std::string name;
  kernel::Kernel kernel;
  /// The error allowed in a float, relative to its size or to `small`, whichever is greater.
  double tolerance = 0;
  double small = 1;
  std::mt19937_64 random;

 private:
  struct Argument {
    DType dtype;
    std::int64_t count;
    std::size_t start, origin;  ///< In bytes.
  };

  [[nodiscard]] std::vector<void*> pointers(std::byte* memory) const;
  [[nodiscard]] bool is_near(DType dtype, Number found, Number expected) const;

  std::vector<Argument> arguments_;
  std::vector<std::byte> before_, after_;
  std::vector<kernel::Fault> faults_;
};

/// Compiles for `device`, copies the memory there and back, and checks the workspace's bounds.
KernelCase::Runner runner_on(Device& device);

/// Writes a `Loop` and its arguments. Each call gives the place of its result.
class LoopCase : public KernelCase {
 public:
  LoopCase(std::string name, Shape extents, std::size_t reduced = 0, std::uint64_t seed = 0);

  kernel::Loop& loop() { return std::get<kernel::Loop>(kernel.work); }
  DType dtype(int value) { return loop().body[value].dtype; }
  /// Strides for an array of just these axes, the outermost first.
  kernel::Strides strides(const std::vector<int>& axes);
  /// The same for all axes in order, or all that are not reduced.
  kernel::Strides dense();
  kernel::Strides leading();

  int constant(DType dtype, Number value);
  int index(kernel::Strides strides, std::int64_t first = 0);
  int load(DType dtype, kernel::Strides strides, const Fill& fill);
  /// A load that is displaced by `offsets`, which are from 0 to `reach`.
  int gather(DType dtype, kernel::Strides strides, const Fill& fill, int offsets,
             std::int64_t reach);
  int map(kernel::Op op, int a, int b = -1, int c = -1);
  int cast(DType dtype, int value);
  int guard(int value, int holds, std::int64_t site);
  int reduce(kernel::Op op, int value);
  LoopCase& store(int value, kernel::Strides strides);

 private:
  int add(kernel::Instruction instruction);
  int add_array(DType dtype, const kernel::Strides& strides, const Fill& fill, std::int64_t reach);
};

using KernelCases = std::vector<KernelCase>;

/// Every operation and cast, on every type's awkward values.
KernelCases scalar_cases();
/// The shapes that models have, and those at the edges of tiles.
KernelCases loop_cases();
/// Scans, sorts, scatters and bags.
KernelCases special_cases();
/// Its arithmetic is exact in any order.
KernelCase random_loop(std::uint64_t seed);

}  // namespace roost::test
