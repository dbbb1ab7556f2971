// Only the weights of products and lookups are hoisted. To keep any other result of stored tensors
// would spend memory on a guess that the same question comes again.
#include "graph/passes/hoist_weights.hpp"

#include <algorithm>

#include "graph/passes/passes.hpp"
#include "graph/passes/rewrite.hpp"

namespace roost::graph {
namespace {

constexpr int longest_formula = 512;
/// int8 weights grow fourfold when they become floats. Much more is a broadcast.
constexpr std::size_t most_growth = 8;

class Hoister {
 public:
  Hoister(const Ir& ir, std::vector<Feed>& feeds, std::map<std::size_t, Ir>& recipes)
      : next_(ir), is_stable_(find_stable(ir, feeds)), feeds_(feeds), recipes_(recipes) {}

  Ir run() {
    return next_.run([&](Id id) {
      const Definition& value = next_.old[id];
      if (!value.is<prim::Matmul, prim::Conv, prim::Bag>()) return Val();
      Vals operands = next_.operands(id);
      const std::size_t weights = value.is<prim::Bag>() ? prim::Bag::table : 1;
      operands[weights] =
          value.is<prim::Conv>() ? filters(value.operands[1]) : hoisted(value.operands[weights]);
      if (!value.is<prim::Bag>() && operands.size() > 2 && operands[2].rank() == 1) {
        operands[2] = hoisted(value.operands[2]);
      }
      return next_.b.add(value.primitive, operands, value.dtype, value.shape);
    });
  }

 private:
  /// A feed that stands for `value`, or null if it is not worth keeping.
  Val feed_for(Val value) {
    Ir recipe = extract(next_.b.ir, {value.id()});
    std::size_t stored_bytes = 0;
    for (const Definition& leaf : recipe.values) {
      if (leaf.is<prim::Source>()) stored_bytes += bytes_of(leaf);
    }
    if (bytes_of(value.definition()) > most_growth * stored_bytes) return {};
    recipes_.emplace(feeds_.size(), std::move(recipe));
    feeds_.push_back({.dtype = value.dtype(), .shape = value.shape(), .is_stored = true});
    return next_.b.add(prim::Source{feeds_.size() - 1}, {}, value.dtype(), value.shape());
  }

  /// Views stay in the run, since kernels read through them.
  Val hoisted(Id id, int depth = 0) {
    const Definition& value = next_.old[id];
    if (!is_stable_[id] || value.operands.empty()) return next_[id];
    if (is_view(value) && depth < 8) {
      const Val inner = hoisted(value.operands[0], depth + 1);
      return next_.b.add(value.primitive, {inner}, value.dtype, value.shape);
    }
    const Val feed = feed_for(next_[id]);
    return feed ? feed : next_[id];
  }

  Val filters(Id id) {
    const Val w = next_[id];
    const bool is_laid_out = w.extent(1) == 1 || w.size() == w.extent(0) * w.extent(1);
    if (!is_stable_[id] || (is_laid_out && w.definition().is<prim::Source>())) return w;
    const Val feed = feed_for(move_axis(w, 1, -1));
    return feed ? move_axis(feed, -1, 1) : w;
  }

  Rewriter next_;
  std::vector<bool> is_stable_;
  std::vector<Feed>& feeds_;
  std::map<std::size_t, Ir>& recipes_;
};

}  // namespace

std::vector<bool> find_stable(const Ir& ir, const std::vector<Feed>& feeds) {
  std::vector<int> length(ir.size());
  std::vector<bool> is_stable(ir.size());
  for (Id id = 0; id < ir.size(); ++id) {
    const Definition& value = ir[id];
    const auto* source = value.as<prim::Source>();
    bool stable = source != nullptr ? feeds[source->feed].is_stored
                                    : value.is<prim::Literal, prim::Iota, prim::View, prim::Reshape,
                                               prim::Map, prim::Cast, prim::Reduce, prim::Concat>();
    length[id] = 1;
    for (const Id operand : value.operands) {
      length[id] = std::min(length[id] + length[operand], longest_formula);
      stable = stable && is_stable[operand];
    }
    is_stable[id] = stable && length[id] < longest_formula;
  }
  return is_stable;
}

Ir hoist_weights(const Ir& ir, std::vector<Feed>& feeds, std::map<std::size_t, Ir>& recipes) {
  return Hoister(ir, feeds, recipes).run();
}

}  // namespace roost::graph
