// Tensors whose memory may go back to the system while they are being copied, so that a model on
// its way into a node is never held twice.
#pragma once

#include "roost/tensor.hpp"

namespace roost {

/// Vouches that its elements are plain heap memory which nothing but this tensor can reach.
Tensor as_private(Tensor tensor);

/// Whether it is the only copy of a result of `as_private`.
bool is_expendable(const Tensor& tensor);

/// How much is worth discarding at once.
inline constexpr std::size_t discard_step_bytes = std::size_t{2} << 20;

/// Frees the whole pages among the first `bytes` of a tensor that was found expendable. What they
/// held must not be read again.
void discard_front(const Tensor& tensor, std::size_t bytes);

}  // namespace roost
