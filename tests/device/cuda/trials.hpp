// Products and attention with their data, to be compared with the CPU back end's.
#pragma once

#include <span>
#include <string>

#include "device/kernel.hpp"

namespace roost::test {

struct Trial {
  std::string name;
  kernel::Kernel kernel;
  std::vector<Tensor> arguments;  ///< Empty ones are null.
};

std::vector<Trial> product_trials();
std::vector<Trial> attention_trials();

/// Empty if they agree. Sums are in another order, so an error counts against the greatest value.
std::string difference(const Tensor& got, const Tensor& wanted);

/// Every argument must end up as on the CPU, within rounding.
void check_on_emulated_gpu(std::span<const Trial> trials);

}  // namespace roost::test
