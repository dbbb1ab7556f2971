// The parts of MatMul and Gemm, which the products of shards are made of too.
#pragma once

#include "graph/operator.hpp"

namespace roost::graph::ops {

struct Factors {
  Lowered a;
  Val b;
};

/// The first two inputs as they are; or transposed as Gemm's attributes say.
Factors plain_factors(Call& c);
Factors gemm_factors(Call& c);

Val multiply(const Factors& factors);

/// `alpha` times the product, plus `beta` times the input at `bias`, if there is one.
Val finish_gemm(Call& c, Val product, std::size_t bias);

}  // namespace roost::graph::ops
