// Builds conditions for the operators of `roost.Column` and `roost.Condition`.
#include "core/fail.hpp"
#include "python/binding.hpp"
#include "roost/limits.hpp"

namespace roost::python {
namespace {

// The node would refuse it too, but a condition that is joined to itself doubles each time.
Condition bounded(Condition condition) {
  if (condition.terms.size() > Limits::condition_terms) {
    invalid("a condition is past the limit of {} comparisons and connectives",
            Limits::condition_terms);
  }
  return condition;
}

ColumnRef to_column(nb::handle name) {
  return ColumnRef(to_text(name, "a column's name"));
}

Scalar to_operand(nb::handle value) {
  return to_scalar(value, "the value that a column is compared with");
}

Condition compare(nb::handle column, Operator op, nb::handle value) {
  return to_column(column).compare(op, to_operand(value));
}

Condition is_in(nb::handle column, const nb::list& values) {
  std::vector<Scalar> operands;
  for (const nb::handle value : values) operands.push_back(to_operand(value));
  return bounded(to_column(column).is_in(operands));
}

}  // namespace

void bind_conditions(nb::module_& scope) {
  nb::enum_<Operator>(scope, "Operator")
      .value("less", Operator::less)
      .value("less_equal", Operator::less_equal)
      .value("greater", Operator::greater)
      .value("greater_equal", Operator::greater_equal)
      .value("equal", Operator::equal)
      .value("not_equal", Operator::not_equal);

  nb::class_<Condition>(scope, "Condition")
      .def("both", [](const Condition& a, const Condition& b) { return bounded(a & b); })
      .def("either", [](const Condition& a, const Condition& b) { return bounded(a | b); })
      .def("negate", [](const Condition& a) { return bounded(~a); });

  scope.attr("condition_terms") = Limits::condition_terms;
  define(scope, "compare", compare);
  define(scope, "is_in", is_in);
}

}  // namespace roost::python
