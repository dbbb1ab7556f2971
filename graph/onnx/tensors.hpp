// Reads the elements of a model's tensors.
#pragma once

#include "graph/onnx/folder.hpp"
#include "graph/onnx/model.pb.h"

namespace roost::onnx {

/// Takes the raw bytes out of `proto` instead of copying them. `folder` is null for a model that
/// came as bytes.
Tensor take_tensor(TensorProto& proto, DType dtype, Folder* folder);

}  // namespace roost::onnx
