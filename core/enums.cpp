// The names of the public enumerations.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "roost/reply.hpp"

namespace roost {
namespace {

template <std::size_t N>
using NameTable = std::array<std::string_view, N>;

constexpr NameTable<10> error_names{"invalid",   "not_found",  "conflict", "unsupported",
                                    "exhausted", "overloaded", "timeout",  "unavailable",
                                    "denied",    "internal"};
constexpr NameTable<14> dtype_names{"bool",     "int8",    "int16",   "int32",  "int64",
                                    "uint8",    "uint16",  "uint32",  "uint64", "float16",
                                    "bfloat16", "float32", "float64", "string"};
constexpr NameTable<3> place_names{"cached", "device", "host"};
constexpr NameTable<6> kind_names{"tensor", "tuple", "table", "graph", "sparse", "ring"};
constexpr NameTable<3> port_names{"tensor", "tuple", "sparse"};
constexpr NameTable<4> precision_names{"float32", "tf32", "float16", "bfloat16"};
constexpr NameTable<4> state_names{"up", "draining", "drained", "down"};
constexpr NameTable<3> metric_names{"l2", "cosine", "dot"};

template <class Enum, std::size_t N>
std::string_view name_of(std::string_view what, const NameTable<N>& names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  if (index >= N) invalid("unknown {} number {}", what, index);
  return names[index];
}

template <class Enum, std::size_t N>
Enum parse(std::string_view what, const NameTable<N>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    invalid("unknown {} {}; use one of {}", what, quote(name), fmt::join(names, ", "));
  }
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view to_string(ErrorKind kind) {
  return name_of("error kind", error_names, kind);
}
std::string_view to_string(DType dtype) {
  return name_of("dtype", dtype_names, dtype);
}
std::string_view to_string(Place place) {
  return name_of("place", place_names, place);
}
std::string_view to_string(Metric metric) {
  return name_of("metric", metric_names, metric);
}
std::string_view to_string(ObjectKind kind) {
  return name_of("kind", kind_names, kind);
}
std::string_view to_string(PortKind kind) {
  return name_of("kind of port", port_names, kind);
}
std::string_view to_string(Precision precision) {
  return name_of("precision", precision_names, precision);
}
std::string_view to_string(NodeState state) {
  return name_of("state", state_names, state);
}
Precision parse_precision(std::string_view name) {
  return parse<Precision>("precision", precision_names, name);
}
DType parse_dtype(std::string_view name) {
  return parse<DType>("dtype", dtype_names, name);
}
Place parse_place(std::string_view name) {
  return parse<Place>("place", place_names, name);
}
Metric parse_metric(std::string_view name) {
  return parse<Metric>("metric", metric_names, name);
}

}  // namespace roost
