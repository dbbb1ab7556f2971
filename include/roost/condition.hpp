// Conditions on a table's columns, as in `(table["seen"] > t0) & (table["camera"] == "door")`.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace roost {

using Scalar = std::variant<bool, std::int64_t, std::uint64_t, double, std::string>;

enum class Operator : std::uint8_t {
  less,
  less_equal,
  greater,
  greater_equal,
  equal,
  not_equal,
  both,    ///< And, of the last two results.
  either,  ///< Or, of the last two results.
  negate,  ///< Not, of the last result.
};

/// A comparison of `column` with `value`, or a connective, which uses neither.
struct Term {
  Operator op = Operator::equal;
  std::string column;
  Scalar value;

  bool operator==(const Term&) const = default;
};

/// Terms in postfix order, which leave one result. A flat list has no nesting to recurse over.
struct Condition {
  std::vector<Term> terms;

  bool operator==(const Condition&) const = default;
};

Condition operator&(Condition left, Condition right);
Condition operator|(Condition left, Condition right);
Condition operator~(Condition condition);

/// A column, or "id", waiting to be compared.
class ColumnRef {
 public:
  explicit ColumnRef(std::string name) : name_(std::move(name)) {}

  [[nodiscard]] const std::string& name() const { return name_; }

  [[nodiscard]] Condition compare(Operator op, Scalar value) const {
    return {{{op, name_, std::move(value)}}};
  }

  /// Equal to any of `values`; no row, if there are none.
  [[nodiscard]] Condition is_in(const std::vector<Scalar>& values) const;

  Condition operator<(Scalar value) const { return compare(Operator::less, std::move(value)); }
  Condition operator>(Scalar value) const { return compare(Operator::greater, std::move(value)); }
  Condition operator==(Scalar value) const { return compare(Operator::equal, std::move(value)); }
  Condition operator<=(Scalar value) const {
    return compare(Operator::less_equal, std::move(value));
  }
  Condition operator>=(Scalar value) const {
    return compare(Operator::greater_equal, std::move(value));
  }
  Condition operator!=(Scalar value) const {
    return compare(Operator::not_equal, std::move(value));
  }

 private:
  std::string name_;
};

}  // namespace roost
