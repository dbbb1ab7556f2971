// The float32 matrix product that serves both `Matmul` and most of `Conv`.
#pragma once

#include <optional>

#include "device/cpu/compiled.hpp"
#include "device/cpu/products/geometry.hpp"

namespace roost::cpu::products {

using Batch = std::array<Index, 2>;

struct Layout {
  Batch batch{0, 0};
  Index row = 0;
  Index column = 1;

  [[nodiscard]] Index offset(Batch at) const { return at[0] * batch[0] + at[1] * batch[1]; }
};

/// [batch..., m, k] times [batch..., k, n], with the arguments of a `Matmul`.
struct Product {
  Batch batch{1, 1};
  Index m = 0, n = 0, k = 0;
  Layout a, b, out, bias;
  kernel::Activation activation = kernel::Activation::none;
  /// If so, `b` may differ only along the second batch axis.
  bool b_is_stored = false;
  /// The rows of `a` are these windows.
  std::optional<Geometry> windows;

  /// Reading an operand for one row or column takes as long as multiplying it by several.
  [[nodiscard]] double work() const { return 1.0 * batch[0] * batch[1] * (m + 8) * (n + 8) * k; }
};

/// Keeps `b` as a sequence of panels, each of which is dense and `k` rows long.
kernel::Compiled::Packing panel_packing(const Product& product);

kernel::SharedCompiled compile_product(const Product& product, unsigned threads);

}  // namespace roost::cpu::products
