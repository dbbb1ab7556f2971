// Finds every tensor in a request, a reply or any other plain value.
#pragma once

#include "core/fields.hpp"
#include "roost/request.hpp"

namespace roost {

/// Calls `use` with each `Tensor` and `GpuTensor`. If it returns a `Tensor` for a `GpuTensor`,
/// that takes its place.
template <class T, class Use>
void for_tensors_in(T& value, const Use& use) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Tensor> || std::is_same_v<Plain, GpuTensor>) {
    use(value);
  } else if constexpr (is_a<Plain, std::vector>) {
    if constexpr (std::is_aggregate_v<typename Plain::value_type>) {
      for (auto& item : value) for_tensors_in(item, use);
    }
  } else if constexpr (is_a<Plain, std::optional>) {
    if (value) for_tensors_in(*value, use);
  } else if constexpr (is_a<Plain, std::variant>) {
    std::visit(
        [&](auto& chosen) {
          using Chosen = std::remove_reference_t<decltype(chosen)>;
          if constexpr (std::is_same_v<Chosen, GpuTensor> &&
                        std::is_invocable_r_v<Tensor, Use, GpuTensor&>) {
            value = use(chosen);
          } else {
            for_tensors_in(chosen, use);
          }
        },
        value);
  } else if constexpr (std::is_aggregate_v<Plain>) {
    with_fields(value, [&](auto&... member) { (for_tensors_in(member, use), ...); });
  }
}

}  // namespace roost
