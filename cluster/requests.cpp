// What a member does to whole requests on their way to an engine.
#include "cluster/requests.hpp"

#include "core/overloaded.hpp"
#include "core/tensors_in.hpp"

namespace roost::cluster {

Request renamed(Request request, const std::string& name) {
  std::visit(
      [&](auto& asked) {
        if constexpr (requires { asked.name; }) asked.name = name;
      },
      request);
  return request;
}

std::size_t tensor_bytes(const Request& request) {
  std::size_t bytes = 0;
  for_tensors_in(request, [&](const auto& tensor) { bytes += tensor.bytes(); });
  return bytes;
}

void make_own(Request& request) {
  for_tensors_in(request, Overloaded{[](Tensor& tensor) {
                                       if (tensor.is_view()) tensor = tensor.clone();
                                     },
                                     [](GpuTensor& tensor) { return to_host(tensor); }});
}

}  // namespace roost::cluster
