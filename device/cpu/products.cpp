// Chooses the kernel for each matrix product and convolution.
#include "device/cpu/products.hpp"

#include "device/cpu/products/convolutions.hpp"
#include "device/cpu/products/doubles.hpp"
#include "device/cpu/products/gemm.hpp"
#include "device/cpu/products/onednn.hpp"

namespace roost::cpu {
namespace {

using products::Index;
using products::Layout;
using products::Product;

/// The strides of axes of one element say nothing, so they become the most convenient.
Layout layout_of(const kernel::Operand& operand) {
  const std::size_t rank = operand.shape.size();
  const auto stride = [&](std::size_t from_end, Index otherwise) {
    return from_end > rank || operand.shape[rank - from_end] == 1
               ? otherwise
               : operand.strides[rank - from_end];
  };
  return {{stride(4, 0), stride(3, 0)}, stride(2, 1), stride(1, 1)};
}

Product product_of(const kernel::Matmul& matmul) {
  const Shape& out = matmul.out.shape;
  const std::size_t rank = out.size();
  Product product{.batch = {rank > 3 ? out[rank - 4] : 1, rank > 2 ? out[rank - 3] : 1},
                  .m = out[rank - 2],
                  .n = out[rank - 1],
                  .k = matmul.a.shape.back(),
                  .a = layout_of(matmul.a),
                  .b = layout_of(matmul.b),
                  .activation = matmul.epilogue.activation,
                  .b_is_stored = matmul.b_is_stored};
  product.out = {{product.batch[1] * product.m * product.n, product.m * product.n}, product.n};
  // Matrices that follow each other and share `b` are one taller matrix.
  for (const int axis : {1, 0}) {
    const Index count = product.batch[axis];
    if (count == 1) continue;
    if (product.b.batch[axis] != 0 || product.a.column != 1) break;
    if (product.m == 1) product.a.row = product.a.batch[axis];
    if (product.a.batch[axis] != product.m * product.a.row) break;
    product.m *= count;
    product.batch[axis] = 1;
  }
  return product;
}

/// Each group is a matrix of the batch.
Product product_of(const kernel::Conv& conv) {
  const products::Geometry geometry(conv);
  const Index channels = geometry.channels / conv.groups;
  const Index n = geometry.filters / conv.groups;
  const Index k = geometry.taps() * channels;
  const auto is_point = [](const kernel::Slide& slide) { return slide == kernel::Slide{}; };
  return {.batch = {1, conv.groups},
          .m = geometry.pixels(),
          .n = n,
          .k = k,
          .a = {{0, channels}, geometry.channels},
          .b = {{0, n * k}, 1, k},
          .out = {{0, n}, geometry.filters},
          .bias = {{0, n}},
          .activation = conv.epilogue.activation,
          .b_is_stored = conv.w_is_stored,
          .windows =
              std::ranges::all_of(conv.slides, is_point) ? std::nullopt : std::optional(geometry)};
}

}  // namespace

kernel::Abilities product_abilities() {
  using enum kernel::Activation;
  const std::vector activations{none, relu, gelu, gelu_tanh};
  std::vector matmul{DType::float32, DType::float64};
  if (products::multiplies_bfloat16()) matmul.push_back(DType::bfloat16);
  return {.matmul = matmul,
          .conv = {DType::float32},
          .attention = {DType::float32},
          .attention_width = 1024,
          .matmul_activations = activations,
          .conv_activations = activations};
}

kernel::SharedCompiled compile_matmul(const kernel::Matmul& matmul, unsigned threads) {
  const Product product = product_of(matmul);
  if (matmul.a.dtype == DType::float64) return products::compile_float64(product, threads);
  return matmul.a.dtype == DType::float32
             ? products::compile_product(product, threads)
             : products::compile_bfloat16(product, matmul.out.dtype, threads);
}

kernel::SharedCompiled compile_conv(const kernel::Conv& conv, unsigned threads) {
  if (products::is_depthwise(conv)) return products::compile_depthwise(conv, threads);
  if (products::suits_winograd(conv)) return products::compile_winograd(conv, threads);
  return products::compile_product(product_of(conv), threads);
}

}  // namespace roost::cpu
