// The recipe for each kind of kernel, and what their writers share.
#pragma once

#include "device/cuda/recipes/recipe.hpp"

namespace roost::cuda {

struct Target {
  Gpu gpu;
  std::span<const std::size_t> alignments;

  /// Whether `count` neighbours at any multiple of `count` in the argument may move as one.
  [[nodiscard]] bool aligns(int argument, DType dtype, std::int64_t count) const {
    return static_cast<std::size_t>(argument) < alignments.size() &&
           alignments[argument] >= count * size_of(dtype);
  }
};

Recipe write(const kernel::Loop& loop, const Target& target);
Recipe write(const kernel::Attention& attention, const Target& target);
Recipe write(const kernel::Bags& bags, const Target& target);
Recipe write(const kernel::Scan& scan, const Target& target);
Recipe write(const kernel::Sort& sort, const Target& target);
Recipe write(const kernel::Scatter& scatter, const Target& target);
Recipe write(const kernel::Rolling& rolling, const Target& target);

/// The name in device/scalar.hpp of the type that `dtype` is stored as.
std::string_view type_name(DType dtype);
/// The class that folds values of `type` with `op`.
std::string fold_name(kernel::Op op, std::string_view type);

/// Gathers a function's parameters. Those that add one return what the source calls it.
class StepWriter {
 public:
  std::string input(std::string_view type, Address address);
  std::string output(std::string_view type, Address address);
  /// When parameters run short, it is written into the source.
  std::string number(std::string_view type, std::int64_t bits);
  /// int64 numbers, with commas between them.
  std::string numbers(std::initializer_list<std::int64_t> values);
  /// A structure, whose members of eight bytes each are the `field`s that follow.
  std::string record(std::string_view type);
  void field(Address address);
  void fields(std::initializer_list<std::int64_t> values);

  /// `header` is a name in device/cuda/kernels/, without its ending.
  Step finish(std::string_view header, std::string_view body, unsigned threads,
              std::int64_t blocks_x, std::int64_t blocks_y = 1) &&;

 private:
  std::string declare(std::string_view type);

  Step step_;
  std::string declarations_;
};

}  // namespace roost::cuda
