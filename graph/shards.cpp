// Replaces the readers of split tensors by nodes for each shard. A node that is not plainly well
// formed is left to read the whole tensor, and so fails as it would without shards.
#include "graph/shards.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "core/fail.hpp"
#include "core/onnx_types.hpp"
#include "graph/check.hpp"
#include "graph/ir.hpp"
#include "roost/limits.hpp"

namespace roost::graph {
namespace {

using Attributes = std::vector<Attribute>;
using Names = std::initializer_list<std::string_view>;

/// A value that lies in parts along one axis.
struct Split {
  DType dtype;
  Shape shape;
  std::int64_t axis = 0;
  Ints extents;
  Strings parts;

  [[nodiscard]] std::int64_t rank() const { return std::ssize(shape); }
};

template <class T>
const T* find_attribute(const Node& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &Attribute::name);
  return found == node.attributes.end() ? nullptr : std::get_if<T>(&found->value);
}

std::int64_t integer(const Node& node, std::string_view name, std::int64_t fallback) {
  const auto* value = find_attribute<std::int64_t>(node, name);
  return value != nullptr ? *value : fallback;
}

/// Whether it has one output, a fitting number of inputs, and only such attributes, each once:
/// `integers`, and `others` that are a number, a word or a list of axes.
bool is_plain(const Node& node, std::size_t least, std::size_t most, Names integers,
              Names others = {}) {
  const auto is_known = [&](const Attribute& attribute) {
    const auto& [name, value] = attribute;
    if (std::ranges::count(node.attributes, name, &Attribute::name) > 1) return false;
    if (std::ranges::count(integers, name) > 0) return std::holds_alternative<std::int64_t>(value);
    if (std::ranges::count(others, name) == 0) return false;
    if (const auto* word = std::get_if<std::string>(&value)) return word->size() <= 16;
    if (const auto* axes = std::get_if<Ints>(&value)) return axes->size() <= Limits::tensor_rank;
    return std::holds_alternative<std::int64_t>(value) || std::holds_alternative<double>(value);
  };
  return node.outputs.size() == 1 && !node.outputs[0].empty() && node.inputs.size() >= least &&
         node.inputs.size() <= most && std::ranges::all_of(node.attributes, is_known);
}

Attributes attributes_among(const Node& node, Names names) {
  Attributes kept;
  std::ranges::copy_if(node.attributes, std::back_inserter(kept),
                       [&](const Attribute& each) { return std::ranges::count(names, each.name); });
  return kept;
}

class Expander {
 public:
  Expander(GraphSpec spec, const FindSplit& find) : spec_(std::move(spec)), find_(find) {
    for (const Port& input : spec_.inputs) taken_.insert(input.name);
    for (const Constant& constant : spec_.constants) taken_.insert(constant.name);
    for (const GraphOutput& output : spec_.outputs) taken_.insert(output.value);
    for (const Node& node : spec_.nodes) {
      taken_.insert(node.inputs.begin(), node.inputs.end());
      taken_.insert(node.outputs.begin(), node.outputs.end());
    }
  }

  GraphSpec run(const KeyedInputs& keyed) {
    std::vector<Node> given = std::exchange(spec_.nodes, {});
    for (Port& input : std::exchange(spec_.inputs, {})) {
      const auto key = keyed.find(input.name);
      if (key == keyed.end() || !read_input(input, key->second)) {
        spec_.inputs.push_back(std::move(input));
      }
    }
    for (Node& node : given) {
      if (expand(node)) continue;
      spec_.nodes.push_back(std::move(node));
      is_added_.push_back(false);
    }
    drop_unread();
    return std::move(spec_);
  }

 private:
  std::string new_name() {
    std::string name;
    do name = fmt::format("shard {}", ++names_made_);
    while (taken_.contains(name));
    return name;
  }

  /// Gives its first output.
  std::string add(std::string op, Strings inputs, Attributes attributes, Strings outputs = {}) {
    if (outputs.empty()) outputs = {new_name()};
    name_bytes_ += label_.size();
    for (const std::string& input : inputs) name_bytes_ += input.size();
    if (spec_.nodes.size() >= Limits::program_nodes || name_bytes_ > Limits::message_bytes) {
      invalid("with a node for each shard the graph is larger than {} nodes or {} bytes",
              Limits::program_nodes, Limits::message_bytes);
    }
    spec_.nodes.push_back(
        {std::move(op), label_, std::move(inputs), std::move(outputs), std::move(attributes)});
    is_added_.push_back(true);
    return spec_.nodes.back().outputs[0];
  }

  /// `node` for each part, which takes the place of its input `place`.
  Strings add_for_parts(const Node& node, std::size_t place, const Split& split) {
    Strings results;
    for (const std::string& part : split.parts) {
      Strings inputs = node.inputs;
      inputs[place] = part;
      results.push_back(add(node.op, std::move(inputs), node.attributes));
    }
    return results;
  }

  /// The same for an operator that is told where its part lies in the whole.
  Strings add_for_ranges(const Node& node, std::size_t place, const Split& split) {
    Strings results = add_for_parts(node, place, split);
    auto added = spec_.nodes.end() - std::ssize(results);
    std::int64_t first = 0;
    for (const std::int64_t extent : split.extents) {
      Attributes& attributes = (added++)->attributes;
      attributes.push_back({"first", std::exchange(first, first + extent)});
      attributes.push_back({"total", split.shape[split.axis]});
    }
    return results;
  }

  void define(const std::string& value, Split split) {
    add("Concat", split.parts, {{"axis", split.axis}}, {value});
    splits_.emplace(value, std::move(split));
  }

  void read(const std::string& value, SplitTensor tensor) {
    Split split{tensor.dtype, std::move(tensor.shape)};
    for (auto& [rows, reader] : tensor.shards) {
      split.extents.push_back(rows);
      split.parts.push_back(add(std::move(reader.op), {}, std::move(reader.attributes)));
    }
    define(value, std::move(split));
  }

  bool read_input(const Port& port, const std::string& name) {
    std::optional<SplitTensor> tensor = find_(name);
    if (!tensor) return false;
    Symbols symbols;
    check_port(port, tensor->dtype, tensor->shape, symbols);
    label_ = port.name;
    read(port.name, std::move(*tensor));
    return true;
  }

  [[nodiscard]] const Split* split_at(const Node& node, std::size_t input) const {
    if (input >= node.inputs.size()) return nullptr;
    const auto found = splits_.find(node.inputs[input]);
    return found == splits_.end() ? nullptr : &found->second;
  }

  bool expand(const Node& node) {
    label_ = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    if (node.op == "Key" && node.outputs.size() == 1 && !node.outputs[0].empty()) {
      std::optional<SplitTensor> tensor = find_(target_of(node));
      if (tensor) read(node.outputs[0], std::move(*tensor));
      return tensor.has_value();
    }
    if (node.op == "MatMul" || node.op == "Gemm") return expand_product(node);
    const Split* split = split_at(node, 0);
    if (split == nullptr) return false;
    if (node.op == "Gather") return expand_gather(node, *split);
    if (node.op == "EmbeddingBag") return expand_bag(node, *split);
    if (node.op == "Shape" || node.op == "Size") return expand_shape(node, *split);
    std::optional<Split> same = follow(node, *split);
    if (!same) return false;
    same->parts = add_for_parts(node, 0, *split);
    define(node.outputs[0], std::move(*same));
    return true;
  }

  /// The result of an operator that can be applied to each part alone, but for its parts.
  static std::optional<Split> follow(const Node& node, Split split) {
    if (node.op == "Identity" && is_plain(node, 1, 1, {})) return split;
    if (node.op == "Cast" && is_plain(node, 1, 1, {"to", "saturate"}, {"round_mode"})) {
      const std::optional<DType> dtype = dtype_from_onnx(integer(node, "to", 0));
      if (!dtype) return std::nullopt;
      split.dtype = *dtype;
      return split;
    }
    if (node.op != "Transpose" || !is_plain(node, 1, 1, {}, {"perm"})) return std::nullopt;
    Ints reversed(split.rank());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    const Ints* order = node.attributes.empty() ? &reversed : find_attribute<Ints>(node, "perm");
    if (order == nullptr || !std::ranges::is_permutation(*order, reversed)) return std::nullopt;
    const Shape shape = split.shape;
    std::ranges::transform(*order, split.shape.begin(), [&](auto axis) { return shape[axis]; });
    split.axis = std::ranges::find(*order, split.axis) - order->begin();
    return split;
  }

  bool expand_shape(const Node& node, const Split& split) {
    if (node.op == "Size" ? !is_plain(node, 1, 1, {}) : !is_plain(node, 1, 1, {"start", "end"})) {
      return false;
    }
    const auto place = [&](std::string_view name, std::int64_t fallback) {
      const std::int64_t given = integer(node, name, fallback);
      return std::clamp<std::int64_t>(given < 0 ? given + split.rank() : given, 0, split.rank());
    };
    const std::int64_t start = place("start", 0);
    const std::int64_t end = std::max(start, place("end", split.rank()));
    const Ints extents(split.shape.begin() + start, split.shape.begin() + end);
    const Tensor value = node.op == "Size" ? Tensor(Ints{count_of(extents)}, {}) : Tensor(extents);
    add("Constant", {}, {{"value", value}}, node.outputs);
    return true;
  }

  bool expand_gather(const Node& node, const Split& split) {
    std::int64_t axis = integer(node, "axis", 0);
    if (axis < 0) axis += split.rank();
    if (!is_plain(node, 2, 2, {"axis"}) || axis < 0 || axis >= split.rank()) return false;
    if (axis != split.axis) {
      const std::int64_t joined = axis > split.axis ? split.axis : split.axis - split.rank();
      add("Concat", add_for_parts(node, 0, split), {{"axis", joined}}, node.outputs);
      return true;
    }
    Strings routes(1 + split.parts.size());
    std::ranges::generate(routes, [&] { return new_name(); });
    const auto bytes = static_cast<std::int64_t>(byte_size(split.dtype, split.shape));
    add("ShardRoute", {node.inputs[1]},
        {{"rows", split.extents}, {"row_bytes", bytes / split.shape[axis]}}, routes);
    for (std::size_t i = 0; i < split.parts.size(); ++i) {
      routes[i + 1] = add("Gather", {split.parts[i], routes[i + 1]}, {{"axis", axis}});
    }
    add("ShardPick", std::move(routes), {{"axis", axis}}, node.outputs);
    return true;
  }

  void add_join(const Node& node, const std::string& bias, Strings parts, Attributes attributes) {
    parts.insert(parts.begin(), bias);
    add("ShardJoin", std::move(parts), std::move(attributes), node.outputs);
  }

  bool expand_bag(const Node& node, const Split& split) {
    if (!is_plain(node, 2, 3, {"prune", "default_id"}, {"mode"})) return false;
    if (split.axis != 0) {
      add("Concat", add_for_parts(node, 0, split), {{"axis", split.axis - split.rank()}},
          node.outputs);
      return true;
    }
    add_join(node, "", add_for_ranges({"ShardBag", "", node.inputs, {}, node.attributes}, 0, split),
             {{"to", onnx_type_of(split.dtype)}});
    return true;
  }

  /// Of two split factors the smaller is joined.
  bool expand_product(const Node& node) {
    const bool is_gemm = node.op == "Gemm";
    const std::array factors{split_at(node, 0), split_at(node, 1)};
    const auto size = [](const Split* split) { return split ? count_of(split->shape) : -1; };
    const std::int64_t side = size(factors[0]) > size(factors[1]) ? 0 : 1;
    if (factors.at(side) == nullptr ||
        !(is_gemm ? is_plain(node, 2, 3, {"transA", "transB"}, {"alpha", "beta"})
                  : is_plain(node, 2, 2, {}))) {
      return false;
    }
    const Split& split = *factors.at(side);
    const std::int64_t last = split.rank() - 1;
    std::int64_t axis = split.axis;
    if (integer(node, side == 0 ? "transA" : "transB", 0) != 0 && last > 0 && axis >= last - 1) {
      axis = axis == last ? last - 1 : last;
    }

    Node product{"ShardProduct", "", {node.inputs[0], node.inputs[1]}};
    product.attributes = {{"side", side}, {"axis", axis}};
    for (const char* name : {"transA", "transB"}) {
      if (is_gemm) product.attributes.push_back({name, integer(node, name, 0)});
    }
    Attributes joining = attributes_among(node, {"alpha", "beta"});
    if (axis == std::max<std::int64_t>(last - side, 0)) {
      joining.push_back({"to", onnx_type_of(split.dtype)});
    } else {
      joining.insert(joining.end(), {{"axis", axis}, {"rank", split.rank()}});
    }
    add_join(node, node.inputs.size() > 2 ? node.inputs[2] : "",
             add_for_ranges(product, side, split), std::move(joining));
    return true;
  }

  /// Above all the `Concat`s that turned out to have no reader.
  void drop_unread() {
    std::unordered_set<std::string> read;
    for (const GraphOutput& output : spec_.outputs) read.insert(output.value);
    const auto is_read = [&](const std::string& value) { return read.contains(value); };
    std::vector<Node> kept;
    for (std::size_t place = spec_.nodes.size(); place-- > 0;) {
      Node& node = spec_.nodes[place];
      if (is_added_[place] && std::ranges::none_of(node.outputs, is_read)) continue;
      read.insert(node.inputs.begin(), node.inputs.end());
      kept.push_back(std::move(node));
    }
    std::ranges::reverse(kept);
    spec_.nodes = std::move(kept);
  }

  GraphSpec spec_;
  const FindSplit& find_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, Split> splits_;
  /// For each node.
  std::vector<bool> is_added_;
  /// What messages call the node that is being replaced.
  std::string label_;
  std::size_t names_made_ = 0;
  std::size_t name_bytes_ = 0;
};

}  // namespace

Node key_node(std::string name) {
  return {.op = "Key", .attributes = {{"name", std::move(name)}}};
}

GraphSpec expand_shards(GraphSpec spec, const FindSplit& find, const KeyedInputs& keyed) {
  return Expander(std::move(spec), find).run(keyed);
}

}  // namespace roost::graph
