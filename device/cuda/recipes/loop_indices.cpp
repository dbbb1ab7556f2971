// The source that tells a thread where in a loop it is.
#include "device/cuda/recipes/loop_indices.hpp"

#include <fmt/core.h>

#include <bit>

#include "device/portable.hpp"

namespace roost::cuda {

using Kind = Schedule::Kind;

std::string Indices::take(std::int64_t extent, bool is_fixed) {
  if (is_fixed) return fmt::format("take(rest, Index({}))", extent);
  const std::string divisor = writer_.number(type_, extent);
  if (s_.is_wide) return fmt::format("take(rest, {})", divisor);
  // The 33-bit reciprocal of Granlund and Montgomery, without its top bit.
  const auto shift = std::bit_width<std::uint64_t>(extent - 1);
  const std::int64_t fraction = (((std::int64_t{1} << shift) - extent) << 32) / extent + 1;
  const std::string multiplier = writer_.number("uint32", fraction);
  return fmt::format("take(rest, {}, {}, {})", divisor, multiplier,
                     writer_.number("uint32", shift));
}

std::string Indices::unravel(std::size_t begin, std::size_t end) {
  std::string text;
  for (std::size_t axis = end; axis-- > begin;) {
    const bool is_reduced = axis >= s_.leading();
    text += fmt::format("{}i{}{} = {} * {};\n", is_reduced ? "" : "const Index ", axis,
                        is_reduced ? "[k]" : "",
                        axis == begin ? "rest" : take(s_.extent(axis), is_reduced && s_.is_window),
                        axis == s_.vector_axis ? s_.vector : 1);
  }
  return text;
}

std::string Indices::of_row() {
  std::string text = fmt::format("using Index = {};\nconst int lane = threadIdx.x / {} % {};\n",
                                 type_, s_.gap, s_.lanes);
  if (s_.kind == Kind::tiles) {
    text += "const Index part = 0;\nIndex rest = blockIdx.x;\n";
    for (const std::size_t axis : {s_.leading() + 1, s_.leading()}) {
      text += fmt::format("const Index corner{} = {} * {};\n", axis,
                          take(ceil_div(s_.extent(axis), Schedule::tile)), Schedule::tile);
    }
    return text + unravel(0, s_.leading());
  }
  const bool has_parts = s_.kind == Kind::elements || s_.is_split();
  text += fmt::format("const Index part = {};\n", has_parts ? "blockIdx.x" : "0");
  if (s_.passes == 1) return text;
  text += fmt::format(
      "const Index rows = {0};\n"
      "const Index row = min<Index>(Index(blockIdx.{1}) * {2} + threadIdx.x / {3} * {4} + "
      "threadIdx.x % {4}, rows - 1);\nIndex rest = row;\n",
      writer_.number(type_, s_.rows), has_parts ? 'y' : 'x', s_.threads / s_.lanes,
      s_.lanes * s_.gap, s_.gap);
  text +=
      fmt::format("const Index parts = {};\n", has_parts ? writer_.number(type_, s_.parts) : "1");
  return text + unravel(0, s_.leading());
}

std::string Indices::tile_slots() {
  const std::size_t down = s_.leading();
  std::string text;
  for (const std::size_t axis : {down, down + 1}) {
    constexpr std::string_view x = "lane % 32";
    constexpr std::string_view y = "lane / 32 + 8 * k";
    text += fmt::format(
        "Index i{0}[4], c{0}[4];\nEACH(k, 4) i{0}[k] = min<Index>(corner{0} + {1}, {3});\n"
        "EACH(k, 4) c{0}[k] = min<Index>(corner{0} + {2}, {3});\n",
        axis, axis == down ? y : x, axis == down ? x : y,
        writer_.number(type_, s_.extent(axis) - 1));
  }
  return text;
}

std::string Indices::begin_slots() {
  if (s_.kind == Kind::tiles) return tile_slots();
  const std::size_t rank = s_.loop.extents.size();
  const std::string length =
      s_.is_window ? std::to_string(s_.length) : writer_.number(type_, s_.length);
  const int chunk = s_.lanes * s_.slots;
  std::string text =
      s_.is_held
          ? fmt::format("const Index first = part * {};\n", chunk)
          : fmt::format("for (Index first = part * {0}; first < {1}; first += parts * {0}) {{\n",
                        chunk, length);
  for (std::size_t axis = s_.leading(); axis < rank; ++axis) {
    text += fmt::format("Index i{}[{}];\n", axis, s_.slots);
  }
  return text + fmt::format(
                    "bool live[{0}];\nEACH(k, {0}) {{\nconst Index at = first + k * {1} + lane;\n"
                    "live[k] = at < {2};\nIndex rest = min<Index>(at, {2} - 1);\n{3}}}\n",
                    s_.slots, s_.lanes, length, unravel(s_.leading(), rank));
}

std::string Indices::offset(const kernel::Strides& strides, At at, std::string_view type) {
  if (type.empty()) type = type_;
  auto& factors = factors_[{strides, type}];
  if (factors.empty()) {
    for (const std::int64_t stride : strides) {
      factors.push_back(stride == 0 || stride == 1 ? "" : " * " + writer_.number(type, stride));
    }
  }
  std::string text;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] == 0) continue;
    const bool is_reduced = axis >= s_.leading();
    const bool in_vector = at == At::element && axis == s_.vector_axis && s_.vector > 1;
    text += fmt::format("{}{}({}{}{}{}){}", text.empty() ? "" : " + ", type,
                        is_reduced && at == At::crosswise ? 'c' : 'i', axis,
                        is_reduced ? "[k]" : "", in_vector ? " + j" : "", factors[axis]);
  }
  return text.empty() ? "0" : "(" + text + ")";
}

}  // namespace roost::cuda
