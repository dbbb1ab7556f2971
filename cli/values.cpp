// The values of tensors and columns, as JSON and as text.
#include "cli/values.hpp"

#include <fmt/format.h>

#include <charconv>

#include "core/convert.hpp"

namespace roost::cli {
namespace {

constexpr std::size_t most_shown = 1000;
constexpr std::int64_t shown_at_each_end = 3;

// The double that prints with the float's own shortest digits: 0.1, not 0.10000000149.
double shortest(float value) {
  const std::string digits = fmt::to_string(value);
  double result = value;
  std::from_chars(digits.data(), digits.data() + digits.size(), result);
  return result;
}

// `block` counts the blocks of the axes from `axis` on.
void append(std::string& text, const Tensor& tensor, std::size_t axis, std::int64_t block) {
  const Shape& shape = tensor.shape();
  if (axis == shape.size()) {
    const std::byte* element = tensor.data() + block * size_of(tensor.dtype());
    text += to_cell(to_json(Tensor::view(tensor.dtype(), {}, element))[0]);
    return;
  }
  const std::string gap = axis + 1 == shape.size() ? ", " : ",\n" + std::string(axis + 1, ' ');
  const bool is_cut = tensor.size() > most_shown && shape[axis] > 2 * shown_at_each_end;
  text += '[';
  for (std::int64_t i = 0; i < shape[axis]; ++i) {
    if (i > 0) text += gap;
    if (is_cut && i == shown_at_each_end) {
      text += "..." + gap;
      i = shape[axis] - shown_at_each_end;
    }
    append(text, tensor, axis + 1, block * shape[axis] + i);
  }
  text += ']';
}

}  // namespace

Json::array_t to_json(const Strings& values) {
  return {values.begin(), values.end()};
}

Json::array_t to_json(const Tensor& values) {
  const auto all = []<class T>(std::span<const T> each) {
    return Json::array_t(each.begin(), each.end());
  };
  const DType dtype = values.dtype();
  if (dtype == DType::boolean) return all(values.values<bool>());
  if (dtype == DType::float64) return all(values.values<double>());
  if (dtype == DType::uint64) return all(values.values<std::uint64_t>());
  const Tensor wide = values.as(is_float(dtype) ? DType::float32 : DType::int64);
  if (!is_float(dtype)) return all(wide.values<std::int64_t>());
  Json::array_t result;
  for (const float value : wide.values<float>()) result.emplace_back(shortest(value));
  return result;
}

Json describe_tensor(const std::string& name, const Tensor& tensor) {
  return {{"name", name}, {"dtype", to_string(tensor.dtype())}, {"shape", tensor.shape()}};
}

std::string to_cell(const Json& value) {
  if (value.is_string()) return printable(value.get_ref<const std::string&>());
  return value.is_number_float() ? fmt::to_string(value.get<double>()) : value.dump();
}

std::string to_text(const Tensor& tensor) {
  if (tensor.size() == 0) return "[]";
  std::string text;
  append(text, tensor, 0, 0);
  return text;
}

}  // namespace roost::cli
