// Rewrites a graph that reads tensors which are split by rows, so that it computes where their
// shards lie. A node and a cluster both use it.
#pragma once

#include <functional>
#include <map>

#include "roost/graph.hpp"

namespace roost::graph {

struct SplitTensor {
  struct Shard {
    std::int64_t rows = 0;
    /// A node without inputs, such as a `key_node`. It is given its name and its output.
    Node reader;
  };

  DType dtype = DType::float32;
  /// Of the whole tensor.
  Shape shape;
  /// In order; at most `Limits::tensor_shards`.
  std::vector<Shard> shards;
};

/// What a stored name stands for, unless that is no split tensor.
using FindSplit = std::function<std::optional<SplitTensor>(const std::string& name)>;

/// The stored name that each of some inputs of a graph is given.
using KeyedInputs = std::map<std::string, std::string, std::less<>>;

Node key_node(std::string name);

/// Replaces each `Key` of a split tensor by the readers of its shards. Those `keyed` inputs that
/// are split tensors are checked against their ports, replaced likewise, and are inputs no longer.
///
/// Gather, EmbeddingBag, MatMul and Gemm become a node for each shard, whose other inputs are the
/// indices or the other factor, and nodes that combine the results. Identity, Cast and Transpose
/// leave the tensor split, and Shape and Size become constants. Any other reader, also a `Call`,
/// gets a `Concat` of the shards under the value's old name. Only EmbeddingBag's ids and weights
/// and a product's left factor can be sparse, and no node that is added has a sparse output.
///
/// The nodes must be in running order, and stay so. Throws `invalid`.
GraphSpec expand_shards(GraphSpec spec, const FindSplit& find, const KeyedInputs& keyed = {});

}  // namespace roost::graph
