// Fills a request's inputs up to its graph's buckets, and cuts the outputs back.
#include "actors/padding.hpp"

#include <algorithm>
#include <limits>

#include "core/sparse.hpp"

namespace roost {
namespace {

/// A size that no bucket takes.
constexpr std::int64_t unknown = -1;

void copy_corner(const std::byte* from, std::span<const std::int64_t> from_shape,
                 std::size_t from_bytes, std::byte* to, std::span<const std::int64_t> to_shape,
                 std::size_t to_bytes) {
  const std::int64_t count = std::min(from_shape[0], to_shape[0]);
  from_bytes /= from_shape[0];
  to_bytes /= to_shape[0];
  if (std::ranges::equal(from_shape.subspan(1), to_shape.subspan(1))) {
    std::copy_n(from, count * from_bytes, to);
    return;
  }
  for (std::int64_t i = 0; i < count; ++i) {
    copy_corner(from + i * from_bytes, from_shape.subspan(1), from_bytes, to + i * to_bytes,
                to_shape.subspan(1), to_bytes);
  }
}

/// Every element that fits keeps its index, and the rest are zero.
Tensor resize(const Tensor& tensor, const Shape& shape) {
  if (shape == tensor.shape()) return tensor;
  Tensor resized(tensor.dtype(), shape);
  std::fill_n(resized.data(), resized.bytes(), std::byte{});
  if (tensor.bytes() > 0 && resized.bytes() > 0) {
    copy_corner(tensor.data(), tensor.shape(), tensor.bytes(), resized.data(), shape,
                resized.bytes());
  }
  return resized;
}

/// The port of each input, or null.
std::vector<const Port*> ports_of(const GraphSpec& spec, const Arguments& inputs) {
  std::map<std::string_view, const Port*> by_name;
  for (const Port& port : spec.inputs) by_name.emplace(port.name, &port);
  std::vector<const Port*> ports;
  for (const Argument& input : inputs) ports.push_back(by_name[input.name]);
  return ports;
}

std::map<std::string_view, std::int64_t> symbol_sizes(std::span<const Port* const> ports,
                                                      const Arguments& inputs) {
  std::map<std::string_view, std::int64_t> sizes;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (ports[i] == nullptr || !ports[i]->shape) continue;
    const std::vector<Dimension>& declared = *ports[i]->shape;
    const Shape* shape = host_shape(inputs[i]);
    const bool fits = shape != nullptr && shape->size() == declared.size();
    for (std::size_t axis = 0; axis < declared.size(); ++axis) {
      const auto* symbol = std::get_if<std::string>(&declared[axis]);
      if (symbol == nullptr) continue;
      const std::int64_t size = fits ? (*shape)[axis] : unknown;
      std::int64_t& agreed = sizes.try_emplace(*symbol, size).first->second;
      if (agreed != size) agreed = unknown;
    }
  }
  return sizes;
}

}  // namespace

const Shape* host_shape(const Argument& argument) {
  if (const auto* dense = std::get_if<Tensor>(&argument.value)) return &dense->shape();
  const auto* sparse = std::get_if<Sparse>(&argument.value);
  return sparse != nullptr ? &sparse->shape : nullptr;
}

Padding::Padding(const StoredGraph& graph, const Arguments& inputs) : graph_(&graph) {
  // An output without a shape could not be cut back.
  const auto has_shape = [](const GraphOutput& output) { return output.port.shape.has_value(); };
  if (!graph.settings.pad.empty() && std::ranges::all_of(graph.spec.outputs, has_shape)) {
    choose_buckets(inputs);
  }
  if (!graph.ragged.empty()) widen_ragged(inputs);
}

void Padding::note_shapes(const Arguments& inputs) {
  if (!empty()) return;
  shapes_.reserve(inputs.size());
  for (const Argument& input : inputs) {
    const Shape* given = host_shape(input);
    shapes_.push_back(given != nullptr ? *given : Shape());
  }
}

void Padding::widen_ragged(const Arguments& inputs) {
  std::vector<std::size_t> ragged;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!std::ranges::binary_search(graph_->ragged, inputs[i].name)) continue;
    // It may share a symbol with the others.
    const auto* sparse = std::get_if<Sparse>(&inputs[i].value);
    if (sparse == nullptr || sparse->shape.size() < 2) return;
    ragged.push_back(i);
  }
  note_shapes(inputs);
  for (const std::size_t i : ragged) shapes_[i].back() = std::numeric_limits<std::int64_t>::max();
}

void Padding::choose_buckets(const Arguments& inputs) {
  const std::vector<const Port*> ports = ports_of(graph_->spec, inputs);
  const auto sizes = symbol_sizes(ports, inputs);
  for (const auto& [symbol, buckets] : graph_->settings.pad) {
    const auto found = sizes.find(symbol);
    if (found == sizes.end() || found->second < 0) continue;
    std::optional<std::int64_t> next;
    for (const std::int64_t bucket : buckets) {
      if (bucket >= found->second) next = std::min(bucket, next.value_or(bucket));
    }
    if (next > found->second) symbols_.emplace(symbol, Extent{found->second, *next});
  }
  if (symbols_.empty()) return;
  note_shapes(inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (ports[i] != nullptr)
      shapes_[i] = change(*ports[i], shapes_[i], &Extent::given, &Extent::padded);
  }
}

const Shape& Padding::shape_of(const Arguments& inputs, std::size_t index) const {
  return empty() ? *host_shape(inputs[index]) : shapes_[index];
}

Arguments Padding::fill(const Arguments& inputs) const {
  Arguments filled = inputs;
  for (std::size_t i = 0; i < shapes_.size(); ++i) {
    if (auto* dense = std::get_if<Tensor>(&filled[i].value)) {
      *dense = resize(*dense, shapes_[i]);
    } else if (auto* sparse = std::get_if<Sparse>(&filled[i].value)) {
      check_sparse(*sparse);
      sparse->shape = shapes_[i];
    }
  }
  return filled;
}

void Padding::cut(std::vector<NamedValue>& outputs) const {
  for (std::size_t i = 0; i < outputs.size() && !symbols_.empty(); ++i) {
    auto* dense = std::get_if<Tensor>(&outputs[i].value);
    if (dense == nullptr) continue;
    const Port& port = graph_->spec.outputs.at(i).port;
    *dense = resize(*dense, change(port, dense->shape(), &Extent::padded, &Extent::given));
  }
}

Shape Padding::change(const Port& port, Shape shape, std::int64_t Extent::*from,
                      std::int64_t Extent::*to) const {
  if (!port.shape || port.shape->size() != shape.size()) return shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto* symbol = std::get_if<std::string>(&(*port.shape)[axis]);
    const auto found = symbol != nullptr ? symbols_.find(*symbol) : symbols_.end();
    if (found != symbols_.end() && shape[axis] == found->second.*from) {
      shape[axis] = found->second.*to;
    }
  }
  return shape;
}

}  // namespace roost
