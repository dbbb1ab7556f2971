// Turns a condition into tests on cells.
#include "store/compile_filter.hpp"

#include <algorithm>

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

/// The column that a term names, checked against the kind of its value.
struct Subject {
  Subject(const Term& term, const TableSpec& spec, std::span<const StringColumn> all_strings)
      : column(term.column == "id" ? id_column : column_index(spec, term.column) + 1),
        dtype(column == id_column ? DType::int64 : spec.columns[column - 1].dtype),
        strings(dtype == DType::string ? &all_strings[column - 1] : nullptr) {
    const bool is_text = std::holds_alternative<std::string>(term.value);
    if (is_text != (strings != nullptr)) {
      invalid("column {} holds {} values, but is compared with a {}", quote(term.column),
              to_string(dtype), is_text ? "string" : "number");
    }
  }

  /// For text, `op` must be `equal`.
  [[nodiscard]] std::optional<CellRange> cells(Operator op, const Scalar& value) const {
    return std::visit(
        Overloaded{[&](const std::string& text) {
                     const auto cell = strings->find(text);
                     return cell ? std::optional<CellRange>({*cell, *cell}) : std::nullopt;
                   },
                   [&](auto number) { return matching_cells(dtype, op, number); }},
        value);
  }

  std::uint32_t column;
  DType dtype;
  const StringColumn* strings;
};

void add_comparison(FilterProgram& program, const Term& term, const Subject& subject) {
  const Operator op = term.op == Operator::not_equal ? Operator::equal : term.op;
  if (subject.strings == nullptr || op == Operator::equal) {
    add_range(program, subject.column, subject.cells(op, term.value));
    if (op != term.op) program.ops.push_back({Kind::negate});
    return;
  }
  program.ops.push_back({Kind::in_bitmap, subject.column, program.words.size()});
  subject.strings->append_bitmap(program.words, [&](const std::string& text) {
    const int order = text.compare(std::get<std::string>(term.value));
    if (order == 0) return op == Operator::less_equal || op == Operator::greater_equal;
    return (order < 0) == (op == Operator::less || op == Operator::less_equal);
  });
}

/// The leading terms that say "equal to this, or to that, or ..." of one column, as `is_in` does.
std::span<const Term> leading_list(std::span<const Term> terms) {
  const auto is_member = [&](const Term& term) {
    return term.op == Operator::equal && term.column == terms[0].column;
  };
  std::size_t size = 1;
  while (is_member(terms[0]) && size + 1 < terms.size() && is_member(terms[size]) &&
         terms[size + 1].op == Operator::either) {
    size += 2;
  }
  return terms.first(size);
}

void add_list(FilterProgram& program, std::span<const Term> terms, const TableSpec& spec,
              std::span<const StringColumn> strings) {
  std::vector<Cell> cells;
  for (const Term& term : terms) {
    if (term.op != Operator::equal) continue;
    // The two zeros of a float are the only range of more than one cell.
    const auto range = Subject(term, spec, strings).cells(term.op, term.value);
    if (range) cells.push_back(range->low);
    if (range && range->high != range->low) cells.push_back(range->high);
  }
  const std::uint32_t column = Subject(terms[0], spec, strings).column;
  if (cells.empty()) return add_range(program, column, std::nullopt);
  std::ranges::sort(cells);
  program.ops.push_back({Kind::in_list, column, program.words.size(), cells.size()});
  program.words.insert(program.words.end(), cells.begin(), cells.end());
}

}  // namespace

FilterProgram compile_filter(const Condition& condition, const TableSpec& spec,
                             std::span<const StringColumn> strings) {
  if (condition.terms.size() > Limits::condition_terms) {
    invalid("the condition has {} terms, two for each value of an isin; the limit is {}",
            condition.terms.size(), Limits::condition_terms);
  }
  FilterProgram program;
  std::size_t depth = 0;
  for (std::size_t i = 0; i < condition.terms.size(); ++i) {
    const Term& term = condition.terms[i];
    if (term.op > Operator::negate) invalid("unknown operator {}", static_cast<int>(term.op));
    if (term.op < Operator::both) {
      if (++depth > Limits::condition_depth) {
        invalid("the condition nests deeper than the limit of {}", Limits::condition_depth);
      }
      const auto list = leading_list(std::span(condition.terms).subspan(i));
      list.size() > 1 ? add_list(program, list, spec, strings)
                      : add_comparison(program, term, {term, spec, strings});
      i += list.size() - 1;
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
