// Writes the function around a kernel's body, and keeps its parameters.
#include "core/fail.hpp"
#include "device/cuda/recipes/writers.hpp"

namespace roost::cuda {

std::string_view type_name(DType dtype) {
  switch (dtype) {
    case DType::boolean: return "Boolean";
    case DType::float16: return "Half";
    case DType::bfloat16: return "Brain";
    case DType::float32: return "float";
    case DType::float64: return "double";
    default: return to_string(dtype);
  }
}

std::string fold_name(kernel::Op op, std::string_view type) {
  return fmt::format("Fold_{}<{}>", kernel::info(op).name, type);
}

std::string StepWriter::declare(std::string_view type) {
  std::string name = fmt::format("p{}", step_.starts.size());
  declarations_ += fmt::format("{}{} {}", step_.starts.empty() ? "" : ", ", type, name);
  step_.starts.push_back(step_.words.size());
  return name;
}

std::string StepWriter::input(std::string_view type, Address address) {
  return output(fmt::format("const {}", type), address);
}

std::string StepWriter::output(std::string_view type, Address address) {
  std::string name = declare(fmt::format("{}* __restrict__", type));
  field(address);
  return name;
}

std::string StepWriter::number(std::string_view type, std::int64_t bits) {
  // The other half is for pointers, which have nowhere else to go.
  if (step_.words.size() - step_.addresses.size() >= Step::most_words / 2) {
    return fmt::format("from_bits<{}>({}ULL)", type, static_cast<std::uint64_t>(bits));
  }
  std::string name = declare(type);
  fields({bits});
  return name;
}

std::string StepWriter::numbers(std::initializer_list<std::int64_t> values) {
  std::string list;
  for (const std::int64_t value : values)
    list += (list.empty() ? "" : ", ") + number("int64", value);
  return list;
}

std::string StepWriter::record(std::string_view type) {
  // Otherwise a thread that indexes it would first copy it.
  return declare(fmt::format("const __grid_constant__ {}", type));
}

void StepWriter::field(Address address) {
  step_.addresses.emplace_back(step_.words.size(), address);
  step_.words.push_back(0);
}

void StepWriter::fields(std::initializer_list<std::int64_t> values) {
  step_.words.insert(step_.words.end(), values.begin(), values.end());
}

Step StepWriter::finish(std::string_view header, std::string_view body, unsigned threads,
                        std::int64_t blocks_x, std::int64_t blocks_y) && {
  if (step_.words.size() > Step::most_words) {
    fail(ErrorKind::unsupported, "a GPU kernel cannot take {} tensors", step_.addresses.size());
  }
  if (blocks_x > INT32_MAX || blocks_y > UINT16_MAX) {
    fail(ErrorKind::exhausted, "a GPU cannot launch {} by {} blocks", blocks_x, blocks_y);
  }
  step_.source = fmt::format(
      "#include \"device/cuda/kernels/{}.cuh\"\n"
      "namespace roost::scalar::gpu {{\n"
      "extern \"C\" __global__ void __launch_bounds__({}) {}({}) {{\n{}\n}}\n}}\n",
      header, threads, Step::function_name, declarations_, body);
  step_.threads = threads;
  step_.blocks_x = blocks_x;
  step_.blocks_y = blocks_y;
  return std::move(step_);
}

}  // namespace roost::cuda
