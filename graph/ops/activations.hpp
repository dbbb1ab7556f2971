// The activations that are both operators and choices of the recurrent layers.
#pragma once

#include "graph/builder.hpp"

namespace roost::graph::ops {

struct Activation {
  std::string_view name;
  Val (*apply)(Val x, double alpha, double beta);
  /// The defaults of the parameters that it has.
  std::optional<double> alpha;
  std::optional<double> beta;
};

/// Throws `unsupported` if there is none.
const Activation& find_activation(std::string_view name);

}  // namespace roost::graph::ops
