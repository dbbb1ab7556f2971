// Collects all that a model needs and Roost lacks.
#include "graph/onnx/gaps.hpp"

#include <fmt/format.h>

#include <vector>

#include "core/fail.hpp"
#include "core/onnx_types.hpp"
#include "core/text.hpp"

namespace roost::onnx {
namespace {

/// No real model comes near this, and it bounds the message.
void add(std::set<std::string>& names, std::string name) {
  constexpr std::size_t most = 256;
  if (names.size() < most) names.insert(std::move(name));
}

}  // namespace

void Gaps::add_operator(std::string_view name) {
  add(operators_, quote(name));
}

void Gaps::add_feature(std::string feature) {
  add(features_, std::move(feature));
}

std::optional<DType> Gaps::dtype(std::int64_t code) {
  const std::optional<DType> found = dtype_from_onnx(code);
  if (!found) add(types_, onnx_type_name(code));
  return found;
}

void Gaps::check() const {
  std::vector<std::string> parts(features_.begin(), features_.end());
  if (!types_.empty()) parts.push_back(fmt::format("the types {}", fmt::join(types_, ", ")));
  if (!operators_.empty()) {
    parts.push_back(fmt::format("the operators {}", fmt::join(operators_, ", ")));
  }
  if (parts.empty()) return;
  fail(
      ErrorKind::unsupported, "the model needs what Roost lacks: {}{}", fmt::join(parts, "; "),
      has_embedding_bag_
          ? ". Its Loop looks like a torch.nn.EmbeddingBag. Export the dense product "
            "`x @ bag.weight` instead, store the model with sparse=[\"x\"], and pass x as a sparse "
            "tensor of each id's weight; x is never made dense"
          : "");
}

}  // namespace roost::onnx
