// Combines conditions.
#include "roost/condition.hpp"

#include <iterator>
#include <limits>

namespace roost {
namespace {

Condition join(Operator op, Condition left, Condition right) {
  // With the longer side first, the operands pending at once are logarithmic in the terms.
  if (left.terms.size() < right.terms.size()) std::swap(left, right);
  left.terms.insert(left.terms.end(), std::make_move_iterator(right.terms.begin()),
                    std::make_move_iterator(right.terms.end()));
  left.terms.push_back({.op = op});
  return left;
}

}  // namespace

Condition operator&(Condition left, Condition right) {
  return join(Operator::both, std::move(left), std::move(right));
}

Condition operator|(Condition left, Condition right) {
  return join(Operator::either, std::move(left), std::move(right));
}

Condition operator~(Condition condition) {
  condition.terms.push_back({.op = Operator::negate});
  return condition;
}

Condition ColumnRef::is_in(const std::vector<Scalar>& values) const {
  if (values.empty()) return ColumnRef("id") < std::numeric_limits<std::int64_t>::min();
  Condition any = *this == values.front();
  for (std::size_t i = 1; i < values.size(); ++i) any = std::move(any) | (*this == values[i]);
  return any;
}

}  // namespace roost
