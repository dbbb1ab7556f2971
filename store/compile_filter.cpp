// Turns a condition into tests on cells.
#include "store/compile_filter.hpp"

#include "core/overloaded.hpp"
#include "core/text.hpp"
#include "roost/limits.hpp"
#include "store/cells.hpp"
#include "store/schema.hpp"

namespace roost {
namespace {

using Kind = FilterOp::Kind;

void add_range(FilterProgram& program, std::uint32_t column, std::optional<CellRange> range) {
  const auto [low, high] = range.value_or(CellRange{0, ~Cell{0}});
  program.ops.push_back({Kind::in_range, column, low, high - low});
  if (!range) program.ops.push_back({Kind::negate});
}

void add_text_test(FilterProgram& program, std::uint32_t column, const StringColumn& strings,
                   Operator op, const std::string& value) {
  if (op == Operator::equal) {
    const auto cell = strings.find(value);
    add_range(program, column, cell ? std::optional<CellRange>({*cell, *cell}) : std::nullopt);
    return;
  }
  program.ops.push_back({Kind::in_bitmap, column, program.bitmaps.size()});
  strings.append_bitmap(program.bitmaps, [&](const std::string& text) {
    const int order = text.compare(value);
    if (order == 0) return op == Operator::less_equal || op == Operator::greater_equal;
    return (order < 0) == (op == Operator::less || op == Operator::less_equal);
  });
}

void add_comparison(FilterProgram& program, const Term& term, const TableSpec& spec,
                    std::span<const StringColumn> strings) {
  const std::uint32_t column =
      term.column == "id" ? id_column : column_index(spec, term.column) + 1;
  const DType dtype = column == id_column ? DType::int64 : spec.columns[column - 1].dtype;
  const bool is_text = std::holds_alternative<std::string>(term.value);
  if (is_text != (dtype == DType::string)) {
    invalid("column {} holds {} values, but is compared with a {}", quote(term.column),
            to_string(dtype), is_text ? "string" : "number");
  }
  const Operator op = term.op == Operator::not_equal ? Operator::equal : term.op;
  std::visit(Overloaded{[&](const std::string& text) {
                          add_text_test(program, column, strings[column - 1], op, text);
                        },
                        [&](auto number) {
                          add_range(program, column, matching_cells(dtype, op, number));
                        }},
             term.value);
  if (op != term.op) program.ops.push_back({Kind::negate});
}

}  // namespace

FilterProgram compile_filter(const Condition& condition, const TableSpec& spec,
                             std::span<const StringColumn> strings) {
  if (condition.terms.size() > Limits::condition_terms) {
    invalid("the condition has {} terms; the limit is {}", condition.terms.size(),
            Limits::condition_terms);
  }
  FilterProgram program;
  std::size_t depth = 0;
  for (const Term& term : condition.terms) {
    if (term.op > Operator::negate) invalid("unknown operator {}", static_cast<int>(term.op));
    if (term.op < Operator::both) {
      if (++depth > Limits::condition_depth) {
        invalid("the condition nests deeper than the limit of {}", Limits::condition_depth);
      }
      add_comparison(program, term, spec, strings);
      continue;
    }
    const std::size_t operands = term.op == Operator::negate ? 1 : 2;
    if (depth < operands) invalid("a connective of the condition lacks an operand");
    depth -= operands - 1;
    program.ops.push_back({term.op == Operator::negate ? Kind::negate
                           : term.op == Operator::both ? Kind::both
                                                       : Kind::either});
  }
  if (depth != 1) invalid("the condition leaves {} results instead of one", depth);
  return program;
}

}  // namespace roost
