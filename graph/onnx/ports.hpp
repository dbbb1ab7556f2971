// Reads the declared types of a model's inputs and outputs.
#pragma once

#include "graph/onnx/gaps.hpp"
#include "graph/onnx/model.pb.h"
#include "roost/graph.hpp"

namespace roost::onnx {

Port read_port(const ValueInfoProto& info, Gaps& gaps);

}  // namespace roost::onnx
