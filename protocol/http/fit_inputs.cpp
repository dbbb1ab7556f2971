// Turns the tensors that a request holds into the inputs that its model declares.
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

// The body is the elements of the model's one input, whose free axis takes what size fits.
Argument shape_raw(const Tensor& body, const std::vector<Port>& ports) {
  if (ports.size() != 1 || ports[0].kind != PortKind::tensor || !ports[0].dtype ||
      !ports[0].shape) {
    invalid("a body without JSON is for a model with one input, of a known type and rank");
  }
  const Port& port = ports[0];
  Shape shape;
  std::vector<std::size_t> free_axes;
  for (const Dimension& axis : *port.shape) {
    const auto* size = std::get_if<std::int64_t>(&axis);
    if (size == nullptr) free_axes.push_back(shape.size());
    shape.push_back(size != nullptr ? *size : 1);
  }
  // As with Triton, a first axis is a batch of one if there is another to fit.
  if (free_axes.size() == 2 && free_axes[0] == 0) free_axes.erase(free_axes.begin());
  const std::size_t unit_bytes = std::max<std::size_t>(byte_size(*port.dtype, shape), 1);
  if (free_axes.size() == 1) shape[free_axes[0]] = body.bytes() / unit_bytes;
  if (free_axes.size() > 1 || byte_size(*port.dtype, shape) != body.bytes()) {
    invalid("{} bytes do not decide a shape for input {}", body.bytes(), quote(port.name));
  }
  return {port.name, Tensor(*port.dtype, std::move(shape), body.owner())};
}

}  // namespace

Arguments fit_inputs(Inference& inference, const std::vector<Port>& ports) {
  if (inference.raw) return {shape_raw(*inference.raw, ports)};
  join_sparse_inputs(inference.inputs, ports);
  return std::move(inference.inputs);
}

}  // namespace roost::protocol::http
