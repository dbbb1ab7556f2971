// Reads the declared types of a model's inputs and outputs.
#include "graph/onnx/ports.hpp"

namespace roost::onnx {
namespace {

/// Some exporters write -1 or "?" for a size that they do not know.
Dimension read_dimension(const TypeProto::Dimension& dimension) {
  if (dimension.has_dim_value() && dimension.dim_value() >= 0) return dimension.dim_value();
  return dimension.dim_param() == "?" ? std::string() : dimension.dim_param();
}

}  // namespace

Port read_port(const ValueInfoProto& info, Gaps& gaps) {
  const TypeProto& type = info.type();
  if (type.has_sequence_type()) gaps.add_feature("sequences");
  if (type.has_map_type()) gaps.add_feature("maps");
  if (type.has_opaque_type()) gaps.add_feature("opaque values");
  if (type.has_optional_type()) gaps.add_feature("optional values");

  const bool is_sparse = type.has_sparse_tensor_type();
  const TypeProto::Tensor& tensor = is_sparse ? type.sparse_tensor_type() : type.tensor_type();
  Port port{info.name(), is_sparse ? PortKind::sparse : PortKind::tensor};
  if (tensor.elem_type() != 0) port.dtype = gaps.dtype(tensor.elem_type());
  if (tensor.has_shape()) {
    port.shape.emplace();
    for (const auto& dimension : tensor.shape().dim()) {
      port.shape->push_back(read_dimension(dimension));
    }
  }
  return port;
}

}  // namespace roost::onnx
