// Puts sparse inputs together from the three tensors that each travels as.
#include <set>

#include "core/text.hpp"
#include "protocol/http/inference.hpp"
#include "protocol/http/names.hpp"

namespace roost::protocol::http {
namespace {

using Parts = std::array<std::optional<Tensor>, sparse_suffixes.size()>;

Sparse join(const std::string& name, const Parts& parts) {
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (parts[i]) continue;
    invalid("the sparse input {} lacks its part {}", quote(name), quote(name + sparse_suffixes[i]));
  }
  const Tensor& given = *parts[2];
  if (given.shape().size() != 1 || given.size() > Limits::tensor_rank) {
    invalid("input {} must be a list of at most {} sizes, not of shape {}",
            quote(name + sparse_suffixes[2]), Limits::tensor_rank, to_string(given.shape()));
  }
  const Tensor sizes = given.as(DType::int64);
  const auto shape = sizes.values<std::int64_t>();
  return {*parts[0], *parts[1], Shape(shape.begin(), shape.end())};
}

}  // namespace

void join_sparse_inputs(Arguments& inputs, const std::vector<Port>& ports) {
  std::set<std::string_view> declared;
  std::map<std::string, Parts> sparse;
  const auto take = [&](const Argument& input) {
    for (std::size_t i = 0; i < sparse_suffixes.size(); ++i) {
      if (!input.name.ends_with(sparse_suffixes[i])) continue;
      if (declared.empty()) {
        for (const Port& port : ports) declared.insert(port.name);
      }
      if (declared.contains(input.name)) return false;
      auto& part = sparse[input.name.substr(0, input.name.rfind('.'))][i];
      if (part) invalid("input {} is given twice", quote(input.name));
      part = std::get<Tensor>(input.value);
      return true;
    }
    return false;
  };
  std::erase_if(inputs, take);
  for (const auto& [name, parts] : sparse) inputs.push_back({name, join(name, parts)});
}

}  // namespace roost::protocol::http
