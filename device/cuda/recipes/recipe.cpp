// Picks the writer for a kernel, and fills in a launch's pointers.
#include "device/cuda/recipes/recipe.hpp"

#include <algorithm>

#include "core/overloaded.hpp"
#include "device/cuda/recipes/products.hpp"
#include "device/cuda/recipes/writers.hpp"
#include "device/portable.hpp"

namespace roost::cuda {

void Step::bind(const Pointers& pointers, Parameters& parameters) const {
  std::ranges::copy(words, parameters.words.begin());
  for (const auto& [word, address] : addresses) {
    const void* base = address.base == Address::workspace ? pointers.workspace
                       : address.base == Address::faults  ? pointers.faults
                                                          : pointers.arguments[address.base];
    parameters.words[word] = reinterpret_cast<std::uintptr_t>(base) + address.offset;
  }
  for (std::size_t i = 0; i < starts.size(); ++i) {
    parameters.starts[i] = &parameters.words[starts[i]];
  }
}

Address Recipe::reserve(std::size_t bytes) {
  const Address start{Address::workspace, workspace_bytes};
  workspace_bytes += round_up(bytes, 256);
  return start;
}

kernel::Abilities abilities_of(const Gpu& gpu) {
  std::vector types{DType::float32, DType::float16};
  if (gpu.architecture >= 80) types.push_back(DType::bfloat16);
  // cuBLASLt approximates GELU, and does not say what its ReLU makes of a NaN.
  kernel::Abilities abilities{.matmul = types,
                              .conv = types,
                              .attention = types,
                              .attention_width = 128,
                              .conv_activations = {kernel::Activation::relu},
                              .least_rolled_bytes = 8 << 20,
                              .most_rolled_products = 64};
  abilities.matmul.push_back(DType::float64);
  return abilities;
}

Recipe recipe_for(const kernel::Kernel& kernel, const Gpu& gpu) {
  const Target target{gpu, kernel.alignments};
  return std::visit(
      Overloaded{[&](const kernel::Matmul& matmul) { return write(as_loop(matmul), target); },
                 [&](const kernel::Conv& conv) { return write(as_loop(conv), target); },
                 [&](const auto& work) { return write(work, target); }},
      kernel.work);
}

}  // namespace roost::cuda
