// How a table measures the distance between two vectors.
#pragma once

#include <cstdint>
#include <string_view>

namespace roost {

enum class Metric : std::uint8_t {
  l2,      ///< Euclidean distance.
  cosine,  ///< One minus the cosine.
  dot,     ///< The inner product; largest first.
};

std::string_view to_string(Metric metric);
Metric parse_metric(std::string_view name);

}  // namespace roost
