// Chooses the tiles of an attention kernel.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "device/cuda/recipes/writers.hpp"
#include "device/portable.hpp"

namespace roost::cuda {
namespace {

/// Whole rows of q, k and v move in 16 bytes at a time, or else singly.
int vector_of(const kernel::Attention& a, const Target& target) {
  const int vector = 16 / size_of(a.q.dtype);
  int argument = 0;
  for (const kernel::Operand* operand : {&a.q, &a.k, &a.v}) {
    if (!target.aligns(argument++, operand->dtype, vector) || operand->shape[3] % vector != 0)
      return 1;
    for (int axis = 0; axis < 3; ++axis) {
      if (operand->shape[axis] > 1 && operand->strides[axis] % vector != 0) return 1;
    }
  }
  return vector;
}

std::string write_problem(const kernel::Attention& a, StepWriter& writer) {
  std::string name = writer.record(fmt::format("Attention<{}>", type_name(a.q.dtype)));
  const kernel::Operand bias = a.bias.value_or(kernel::Operand{.strides = {0, 0, 0, 0}});
  int argument = 0;
  for (const kernel::Operand* operand : {&a.q, &a.k, &a.v, &a.out, &bias}) {
    writer.field({argument++});
    writer.fields({operand->strides[0], operand->strides[1], operand->strides[2]});
  }
  writer.fields({bias.strides[3], a.q.shape[1], a.q.shape[2], a.k.shape[2], a.q.shape[3],
                 a.v.shape[3], a.nan_is_zero ? 1 : 0, std::bit_cast<std::uint32_t>(a.scale)});
  return name;
}

}  // namespace

Recipe write(const kernel::Attention& a, const Target& target) {
  const std::int64_t d = a.q.shape[3];
  const std::int64_t e = a.v.shape[3];
  const auto blocks = [&](int queries) {
    return a.q.shape[0] * a.q.shape[1] * ceil_div(a.q.shape[2], queries);
  };
  StepWriter writer;
  const std::string problem = write_problem(a, writer);
  const std::string rest =
      fmt::format("{}, {}>({});", vector_of(a, target), a.bias.has_value(), problem);
  Recipe recipe;
  std::string call;
  int queries = 64;
  if (a.q.dtype != DType::float32 || (a.allow_tf32 && target.gpu.architecture >= 80)) {
    call = fmt::format("attend_on_tensor_cores<{}, {}, {}", round_up(d, 16), round_up(e, 16), rest);
    recipe.description = "attention on tensor cores";
  } else {
    // These fit the 48 KiB of shared memory that a kernel has without asking.
    const std::int64_t width = std::max(d, e);
    const int keys = width <= 32 ? 64 : 32;
    if (width > 64) queries = 32;
    if (a.q.shape[2] <= 16 || blocks(queries) < target.gpu.processors) queries = 16;
    call = fmt::format("attend<{}, {}, {}, {}, {}", round_up(d, 8), round_up(e, 32), queries / 16,
                       keys, rest);
    recipe.description = fmt::format("attention in tiles of {} queries by {} keys", queries, keys);
  }
  recipe.steps.push_back(std::move(writer).finish("attention", call, 128, blocks(queries)));
  return recipe;
}

}  // namespace roost::cuda
