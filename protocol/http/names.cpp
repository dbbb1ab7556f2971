// Reads and writes datatypes and versions.
#include "protocol/http/names.hpp"

#include <algorithm>
#include <charconv>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::protocol::http {
namespace {

// In the order of `DType`.
constexpr std::array<std::string_view, 14> datatypes{"BOOL",  "INT8",   "INT16",  "INT32",  "INT64",
                                                     "UINT8", "UINT16", "UINT32", "UINT64", "FP16",
                                                     "BF16",  "FP32",   "FP64",   "BYTES"};
static_assert(datatypes.size() == static_cast<std::size_t>(DType::string) + 1);

}  // namespace

std::string_view datatype_of(DType dtype) {
  return datatypes.at(static_cast<std::size_t>(dtype));
}

DType parse_datatype(std::string_view name) {
  const auto* found = std::ranges::find(datatypes, name);
  if (found == datatypes.end()) {
    invalid("{} is not a datatype such as FP32, INT64 or BOOL", quote(name));
  }
  const auto dtype = static_cast<DType>(found - datatypes.begin());
  if (dtype == DType::string) fail(ErrorKind::unsupported, "graphs take no BYTES, only numbers");
  return dtype;
}

std::optional<std::uint64_t> parse_version(std::string_view text) {
  std::uint64_t version = 0;
  std::from_chars(text.begin(), text.end(), version);
  return text == std::to_string(version) ? std::optional(version) : std::nullopt;
}

}  // namespace roost::protocol::http
