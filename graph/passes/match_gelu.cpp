// Finds x (1 + s(x)) / 2 with its factors in any order, where s is GELU's erf or its tanh.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/convert.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/rewrite.hpp"

namespace roost::graph {
namespace {

struct Product {
  double constant = 1;
  std::vector<Id> factors;
};

class Matcher {
 public:
  Matcher(const Ir& ir, DType dtype)
      : ir_(ir),
        tolerance_(dtype == DType::float64 ? 1e-15
                   : size_of(dtype) == 4   ? 2e-7
                                           : 1e-3) {}

  /// The operation and its operand.
  [[nodiscard]] std::optional<std::pair<Op, Id>> match(Id id) const {
    for (int depth = 1; depth <= 2; ++depth) {
      const Product product = factors(id, depth);
      if (!is_near(product.constant, 0.5) || product.factors.size() != 2) continue;
      for (const int first : {0, 1}) {
        const Id x = product.factors[first];
        const Id step = other_addend(product.factors[1 - first],
                                     [&](Id one) { return uniform_number(ir_, one) == 1; });
        if (step >= 0 && is_erf_step(step, x)) return std::pair(Op::gelu, x);
        if (step >= 0 && is_tanh_step(step, x)) return std::pair(Op::gelu_tanh, x);
      }
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] bool is_near(double value, double exact) const {
    return std::abs(value / exact - 1) <= tolerance_;
  }

  /// `whole` is never taken apart.
  void collect(Id id, int depth, Id whole, Product& product) const {
    const Definition& value = ir_[id];
    const auto divisor =
        is_map(value, Op::div) ? uniform_number(ir_, value.operands[1]) : std::nullopt;
    if (const auto number = uniform_number(ir_, id)) {
      product.constant *= *number;
    } else if (depth == 0 || id == whole || !(divisor || is_map(value, Op::mul))) {
      product.factors.push_back(id);
    } else if (divisor) {
      product.constant /= *divisor;
      collect(value.operands[0], depth - 1, whole, product);
    } else {
      for (const Id operand : value.operands) collect(operand, depth - 1, whole, product);
    }
  }

  [[nodiscard]] Product factors(Id id, int depth, Id whole = -1) const {
    Product product;
    collect(id, depth, whole, product);
    return product;
  }

  /// If it is a sum with an operand that `is_one` accepts, the other operand; else -1.
  template <class Test>
  [[nodiscard]] Id other_addend(Id id, Test is_one) const {
    if (!is_map(ir_[id], Op::add)) return -1;
    const std::vector<Id>& operands = ir_[id].operands;
    return is_one(operands[0]) ? operands[1] : is_one(operands[1]) ? operands[0] : -1;
  }

  [[nodiscard]] bool is_erf_step(Id id, Id x) const {
    if (!is_map(ir_[id], Op::erf)) return false;
    const Product inner = factors(ir_[id].operands[0], 1, x);
    return inner.factors == std::vector{x} && is_near(inner.constant, 1 / std::numbers::sqrt2);
  }

  [[nodiscard]] bool is_tanh_step(Id id, Id x) const {
    if (!is_map(ir_[id], Op::tanh)) return false;
    const Product inner = factors(ir_[id].operands[0], 1);
    if (inner.factors.size() != 1 || !is_near(inner.constant, std::sqrt(2 / std::numbers::pi))) {
      return false;
    }
    const Id cubic = other_addend(inner.factors[0], [&](Id addend) { return addend == x; });
    const Product cube = cubic < 0 ? Product() : factors(cubic, 3, x);
    return cube.factors == std::vector{x, x, x} && is_near(cube.constant, 0.044715);
  }

  const Ir& ir_;
  double tolerance_;
};

}  // namespace

Ir match_gelu(const Ir& ir) {
  Rewriter next(ir);
  return next.run([&](Id id) {
    if (!is_float(ir[id].dtype) || !(is_map(ir[id], Op::mul) || is_map(ir[id], Op::div)))
      return Val();
    const auto found = Matcher(ir, ir[id].dtype).match(id);
    return found ? map(found->first, next[found->second]) : Val();
  });
}

}  // namespace roost::graph
