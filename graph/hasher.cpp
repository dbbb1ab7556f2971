// 128-bit fingerprints.
#include "graph/hasher.hpp"

#include <xxhash.h>

namespace roost::graph {
namespace {

Hash digest(const void* data, std::size_t bytes) {
  const XXH128_hash_t hash = XXH3_128bits(data, bytes);
  return {hash.low64, hash.high64};
}

}  // namespace

Hash Hasher::finish() const {
  return digest(bytes_.data(), bytes_.size());
}

void Hasher::one(const Tensor& tensor) {
  add(tensor.dtype(), tensor.shape(), digest(tensor.data(), tensor.bytes()));
}

}  // namespace roost::graph
