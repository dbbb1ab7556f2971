// A list of strings as one run of bytes, in which form it can travel in chunks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string_view>

#include "core/fail.hpp"
#include "roost/reply.hpp"

namespace roost::protocol {

using PackedLength = std::uint32_t;

inline Tensor pack_strings(const Strings& strings) {
  std::size_t bytes = 0;
  for (const std::string& text : strings) {
    if (text.size() > std::numeric_limits<PackedLength>::max()) {
      invalid("a string of {} bytes is too long to send", text.size());
    }
    bytes += sizeof(PackedLength) + text.size();
  }
  Tensor packed(DType::uint8, {static_cast<std::int64_t>(bytes)});
  auto* out = reinterpret_cast<char*>(packed.data());
  for (const std::string& text : strings) {
    const auto length = static_cast<PackedLength>(text.size());
    std::memcpy(out, &length, sizeof length);
    out = std::copy(text.begin(), text.end(), out + sizeof length);
  }
  return packed;
}

inline Strings unpack_strings(const Tensor& packed) {
  Strings strings;
  std::string_view rest(reinterpret_cast<const char*>(packed.data()), packed.bytes());
  while (!rest.empty()) {
    PackedLength length = 0;
    std::memcpy(&length, rest.data(), std::min(sizeof length, rest.size()));
    if (rest.size() < sizeof length + length) {
      invalid("string {} runs past the end of its {} bytes", strings.size(), packed.bytes());
    }
    strings.emplace_back(rest.substr(sizeof length, length));
    rest.remove_prefix(sizeof length + length);
  }
  return strings;
}

}  // namespace roost::protocol
