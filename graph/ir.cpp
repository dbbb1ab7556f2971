// Sizes, uses and fingerprints of primitives.
#include "graph/ir.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "core/overloaded.hpp"

namespace roost::graph {

std::int64_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::size_t bytes_of(const Definition& value) {
  return count_of(value.shape) * size_of(value.dtype);
}

Ints dense_strides(const Shape& shape) {
  Ints strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1},
                      std::multiplies());
  return strides;
}

std::vector<int> count_uses(const Ir& ir) {
  std::vector<int> uses(ir.size());
  for (const Definition& value : ir.values) {
    for (const Id operand : value.operands) ++uses[operand];
  }
  for (const Id output : ir.outputs) ++uses[output];
  return uses;
}

Ir extract(const Ir& ir, const std::vector<Id>& roots,
           const std::function<std::optional<Primitive>(Id)>& cut) {
  // A map, so that a small part of a large graph costs little.
  std::unordered_map<Id, Id> renamed;
  std::unordered_map<Id, Primitive> leaves;
  std::vector<Id> needed;
  const auto need = [&](Id id) {
    if (renamed.emplace(id, 0).second) needed.push_back(id);
  };
  std::ranges::for_each(roots, need);
  for (std::size_t next = 0; next < needed.size(); ++next) {
    const Id id = needed[next];
    if (auto leaf = cut ? cut(id) : std::nullopt) {
      leaves.emplace(id, std::move(*leaf));
    } else {
      std::ranges::for_each(ir[id].operands, need);
    }
  }
  std::ranges::sort(needed);
  Ir part;
  for (const Id id : needed) {
    renamed[id] = part.size();
    Definition& value = part.values.emplace_back(ir[id]);
    if (const auto leaf = leaves.find(id); leaf != leaves.end()) {
      value.primitive = std::move(leaf->second);
      value.operands.clear();
    }
    for (Id& operand : value.operands) operand = renamed[operand];
  }
  for (const Id root : roots) part.outputs.push_back(renamed[root]);
  return part;
}

void hash_definition(Hasher& hasher, const Definition& value, const Shape& shape) {
  hasher.add(value.primitive.index(), value.dtype, shape);
  std::visit(
      Overloaded{
          [&](const prim::Source& source) { hasher.add(source.feed); },
          [&](const prim::Literal& literal) { hasher.add(literal.value); },
          [&](const prim::View& view) {
            hasher.add(view.offsets);
            // A step that is never taken says nothing.
            for (std::size_t axis = 0; axis < shape.size(); ++axis) {
              if (shape[axis] > 1) hasher.add(view.steps[axis].axis, view.steps[axis].by);
            }
          },
          [&](const prim::Gather& gather) { hasher.add(gather.follows); },
          [&](const prim::Concat& concat) { hasher.add(concat.axis); },
          [&](const prim::Window& window) { hasher.add(window.op, window.slides); },
          [&](const prim::Scan& scan) { hasher.add(scan.op, scan.axis); },
          [&](const prim::Sort& sort) { hasher.add(sort.descending); },
          [&](const prim::Matmul& matmul) { hasher.add(matmul.epilogue); },
          [&](const prim::Conv& conv) { hasher.add(conv.slides, conv.groups, conv.epilogue); },
          [&](const prim::Attention& all) { hasher.add(all.scale, all.nan_is_zero); },
          [&](const prim::Bag& bag) { hasher.add(bag.pooling.mode, bag.pooling.prunes); },
          [&](const prim::Chain& rolled) {
            hasher.add(reinterpret_cast<std::uintptr_t>(rolled.chain.get()));
          },
          [&](const prim::Search& search) { hasher.add(search.table); },
          [&](const auto& other) {
            if constexpr (requires { other.op; }) hasher.add(other.op);
          }},
      value.primitive);
}

}  // namespace roost::graph
