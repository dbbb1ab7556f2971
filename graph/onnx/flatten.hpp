// Turns a parsed model into one flat graph, with functions inlined and branches hoisted.
#pragma once

#include "graph/onnx/folder.hpp"
#include "graph/onnx/model.pb.h"
#include "roost/graph.hpp"

namespace roost::onnx {

/// Takes the weights out of `model`. The names and attributes of the result, which inlining
/// multiplies, may take `budget_bytes`. `folder` is null for a model that came as bytes.
GraphSpec flatten(ModelProto& model, Folder* folder, std::size_t budget_bytes);

}  // namespace roost::onnx
