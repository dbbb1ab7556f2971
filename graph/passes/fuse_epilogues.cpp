// Follows each product through its only reader for as long as the library can do that work too.
#include <algorithm>
#include <map>

#include "graph/passes/passes.hpp"
#include "graph/passes/rewrite.hpp"

namespace roost::graph {
namespace {

using kernel::Activation;

struct Chain {
  Id product;
  /// Adds, subtracts, multiplies and divides by a value that is one number for each channel.
  std::vector<std::pair<Op, Id>> per_channel;
  Id residual = -1;
  Activation activation = Activation::none;
};

class Finder {
 public:
  Finder(const Ir& ir, const kernel::Abilities& abilities, const std::vector<bool>& is_stable)
      : ir_(ir),
        abilities_(abilities),
        is_stable_(is_stable),
        uses_(count_uses(ir)),
        reader_(ir.size(), -1),
        is_taken_(ir.size()) {
    for (Id id = 0; id < ir.size(); ++id) {
      for (const Id operand : ir[id].operands) reader_[operand] = uses_[operand] == 1 ? id : -1;
    }
  }

  /// By the value that each ends in.
  std::map<Id, Chain> find() {
    std::map<Id, Chain> chains;
    for (Id id = 0; id < ir_.size(); ++id) {
      if (!ir_[id].is<prim::Matmul, prim::Conv>()) continue;
      Chain chain{id};
      Id end = id;
      while (chain.activation == Activation::none && reader_[end] >= 0 &&
             !is_taken_[reader_[end]] && extend(chain, end, reader_[end])) {
        end = reader_[end];
        is_taken_[end] = true;
      }
      if (end != id) chains.emplace(end, std::move(chain));
    }
    return chains;
  }

 private:
  [[nodiscard]] bool is_per_channel(const Chain& chain, const Definition& value) const {
    const std::size_t channel = ir_[chain.product].is<prim::Conv>() ? 1 : value.shape.size() - 1;
    for (std::size_t axis = 0; axis < value.shape.size(); ++axis) {
      if (axis != channel && value.shape[axis] > 1 && !repeats_along(value, axis)) return false;
    }
    return true;
  }

  bool add_activation(Chain& chain, Activation activation) const {
    const auto& known = ir_[chain.product].is<prim::Conv>() ? abilities_.conv_activations
                                                            : abilities_.matmul_activations;
    if (std::ranges::count(known, activation) > 0) chain.activation = activation;
    return chain.activation != Activation::none;
  }

  bool extend(Chain& chain, Id end, Id next) const {
    const Definition& product = ir_[chain.product];
    const Definition& value = ir_[next];
    if (value.is<prim::Reshape>()) {
      return product.is<prim::Matmul>() && !value.shape.empty() &&
             value.shape.back() == product.shape.back();
    }
    if (!value.is<prim::Map>()) return false;
    const Op op = value.as<prim::Map>()->op;
    if (op == Op::gelu) return add_activation(chain, Activation::gelu);
    if (op == Op::gelu_tanh) return add_activation(chain, Activation::gelu_tanh);
    if (value.operands.size() != 2) return false;
    const bool is_left = value.operands[0] == end;
    const Id other = value.operands[is_left ? 1 : 0];
    if (op == Op::max) {
      return uniform_number(ir_, other) == 0 && add_activation(chain, Activation::relu);
    }
    if (chain.residual >= 0) return false;

    const bool is_first = chain.per_channel.empty();
    const bool all_stable =
        is_stable_[other] && (is_first || is_stable_[chain.per_channel[0].second]);
    // Filters are laid out anew in any case, so scaling them costs no memory.
    const bool can_scale = all_stable && product.is<prim::Conv>() &&
                           product.dtype == DType::float32 && is_stable_[product.operands[1]];
    const bool folds = (op == Op::add && (is_first || all_stable)) ||
                       (op == Op::sub && is_left && all_stable) ||
                       ((op == Op::mul || (op == Op::div && is_left)) && can_scale);
    if (folds && is_per_channel(chain, ir_[other]) && chain.per_channel.size() < 16) {
      chain.per_channel.emplace_back(op, other);
      return true;
    }
    // It must be in memory, so it is taken only if it would be anyway.
    const Id stored = beneath_reshapes(ir_, other);
    const bool is_in_memory =
        !ir_[stored].is<prim::View>() &&
        (uses_[other] > 1 || uses_[stored] > 1 || is_taken_[stored] ||
         ir_[stored].is<prim::Source, prim::Matmul, prim::Conv, prim::Attention, prim::Bag>());
    if (op == Op::add && is_in_memory) chain.residual = other;
    return chain.residual >= 0;
  }

  const Ir& ir_;
  const kernel::Abilities& abilities_;
  const std::vector<bool>& is_stable_;
  std::vector<int> uses_;
  std::vector<Id> reader_;
  std::vector<bool> is_taken_;
};

Val write_product(Rewriter& next, const Chain& chain) {
  const Definition& product = next.old[chain.product];
  Vals operands = next.operands(chain.product);
  Val bias;
  for (const auto& [op, id] : chain.per_channel) {
    const int channel = product.is<prim::Conv>() ? 1 : next[id].rank() - 1;
    const Val each =
        view(next[id], {Ints(next[id].rank()), {{channel, 1}}}, {next[id].extent(channel)});
    if (op == Op::mul || op == Op::div) {
      Shape filters(operands[1].rank(), 1);
      filters[0] = each.size();
      operands[1] = map(op, operands[1], reshape(each, filters));
    }
    bias = bias ? map(op, bias, each) : op == Op::add ? each : op == Op::sub ? -each : Val();
  }
  if (bias) operands.push_back(bias);
  if (chain.residual >= 0) operands.push_back(reshape(next[chain.residual], product.shape));

  Primitive primitive = product.primitive;
  auto* conv = std::get_if<prim::Conv>(&primitive);
  (conv != nullptr ? conv->epilogue : std::get<prim::Matmul>(primitive).epilogue) =
      kernel::Epilogue{bool(bias), chain.residual >= 0, chain.activation};
  next.b.origin = product.origin;
  return next.b.add(std::move(primitive), operands, product.dtype, product.shape);
}

}  // namespace

Ir fuse_epilogues(const Ir& ir, const kernel::Abilities& abilities,
                  const std::vector<bool>& is_stable) {
  const std::map<Id, Chain> chains = Finder(ir, abilities, is_stable).find();
  Rewriter next(ir);
  return next.run([&](Id id) {
    const auto chain = chains.find(id);
    return chain == chains.end() ? Val()
                                 : reshape(write_product(next, chain->second), ir[id].shape);
  });
}

}  // namespace roost::graph
