// Einstein summation.
#include "graph/ops/einsum.hpp"

#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "graph/ops/common.hpp"

namespace roost::graph::ops {
namespace {

/// One for each axis: a letter, or for those of an ellipsis 1, 2, ... from its end.
using Labels = std::string;
using Extents = std::map<char, std::int64_t>;

struct Factor {
  Val value;
  Labels labels;
};

bool is_letter(char label) {
  return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z');
}

bool has(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

/// Those of `labels` that are among `others`, or that are not.
Labels filter(Labels labels, const Labels& others, bool among) {
  std::erase_if(labels, [&](char label) { return has(others, label) != among; });
  return labels;
}

Labels parse_term(std::string term, std::int64_t ellipsis_rank) {
  const std::size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  if (!std::ranges::all_of(term, is_letter))
    invalid("{} is not a term of an equation", quote(term));
  if (dots != std::string::npos) {
    for (std::int64_t i = 1; i <= ellipsis_rank; ++i) term.insert(dots, 1, static_cast<char>(i));
  }
  return term;
}

std::vector<Factor> parse_factors(const std::string& terms, const Vals& operands) {
  if (std::ranges::count(terms, ',') + 1 != std::ssize(operands)) {
    invalid("the equation does not have {} terms", operands.size());
  }
  std::vector<Factor> factors;
  std::size_t start = 0;
  for (const Val operand : operands) {
    const std::string term = terms.substr(start, terms.find(',', start) - start);
    start += term.size() + 1;
    Labels labels = parse_term(term, operand.rank() - std::ranges::count_if(term, is_letter));
    if (std::ssize(labels) != operand.rank()) {
      invalid("{} does not suit shape {}", quote(term), to_string(operand.shape()));
    }
    factors.push_back({operand, std::move(labels)});
  }
  return factors;
}

Extents measure(const std::vector<Factor>& factors) {
  Extents extents;
  for (const Factor& factor : factors) {
    for (int axis = 0; axis < factor.value.rank(); ++axis) {
      std::int64_t& extent = extents.try_emplace(factor.labels[axis], 1).first->second;
      extent = broadcast_shapes({extent}, {factor.value.extent(axis)})[0];
    }
  }
  return extents;
}

Labels parse_result(const std::optional<std::string>& term, const std::string& terms,
                    const Extents& extents) {
  std::int64_t ellipsis_rank = 0;
  std::string implied = "...";
  for (const auto& [label, extent] : extents) {
    if (!is_letter(label)) {
      ++ellipsis_rank;
    } else if (std::ranges::count(terms, label) == 1) {
      implied += label;
    }
  }
  Labels labels = parse_term(term.value_or(implied), ellipsis_rank);
  for (const char label : labels) {
    if (!extents.contains(label) || std::ranges::count(labels, label) > 1) {
      invalid("the result's axis '{}' is repeated, or in no operand", label);
    }
  }
  return labels;
}

Shape shape_of(const Labels& labels, const Extents& extents) {
  Shape shape;
  for (const char label : labels) shape.push_back(extents.at(label));
  return shape;
}

/// With the axes in the order of `labels`, which must name them all.
Val arrange(const Factor& factor, const Labels& labels) {
  Ints order;
  for (const char label : labels) order.push_back(factor.labels.find(label));
  return transpose(factor.value, order);
}

/// At full extent, and with the diagonal of axes that share a label.
Factor normalize(Factor factor, const Extents& extents) {
  factor.value = broadcast_to(factor.value, shape_of(factor.labels, extents));
  Labels distinct;
  std::vector<Subscript> subscripts;
  for (const char label : factor.labels) {
    if (!has(distinct, label)) distinct += label;
    subscripts.emplace_back(static_cast<int>(distinct.find(label)));
  }
  if (distinct == factor.labels) return factor;
  const Shape shape = shape_of(distinct, extents);
  for (Subscript& subscript : subscripts) {
    subscript = factor.value.builder().positions(shape, std::get<int>(subscript));
  }
  return {gather(factor.value, subscripts, shape), distinct};
}

Factor sum_all_but(const Factor& factor, const Labels& kept) {
  Ints axes;
  for (const char label : filter(factor.labels, kept, false)) {
    axes.push_back(factor.labels.find(label));
  }
  if (axes.empty()) return factor;
  return {squeeze(sum(factor.value, axes), axes), filter(factor.labels, kept, true)};
}

Factor contract(Factor a, Factor b, const Labels& kept, const Extents& extents) {
  a = sum_all_but(a, kept + b.labels);
  b = sum_all_but(b, kept + a.labels);
  const Labels shared = filter(a.labels, b.labels, true);
  const Labels batch = filter(shared, kept, true);
  const Labels inner = filter(shared, kept, false);
  const Labels rows = filter(a.labels, shared, false);
  const Labels columns = filter(b.labels, shared, false);
  const auto matrices = [&](const Factor& factor, const Labels& down, const Labels& across) {
    return reshape(arrange(factor, batch + down + across),
                   join(shape_of(batch, extents),
                        {product(shape_of(down, extents)), product(shape_of(across, extents))}));
  };
  const Val left = matrices(a, rows, inner);
  const Val right = matrices(b, inner, columns);
  const Labels labels = batch + rows + columns;
  return {reshape(inner.empty() ? left * right : matmul(left, right), shape_of(labels, extents)),
          labels};
}

}  // namespace

Val einsum(std::string equation, const Vals& operands) {
  constexpr std::size_t most_operands = 64;
  if (operands.size() > most_operands) unsupported("Einsum takes at most {} inputs", most_operands);
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  const std::string terms = equation.substr(0, arrow);
  const std::vector<Factor> factors = parse_factors(terms, operands);
  const Extents extents = measure(factors);
  const Labels result = parse_result(
      arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)), terms,
      extents);

  Factor total = normalize(factors[0], extents);
  for (std::size_t i = 1; i < factors.size(); ++i) {
    Labels kept = result;
    for (std::size_t later = i + 1; later < factors.size(); ++later) kept += factors[later].labels;
    total = contract(total, normalize(factors[i], extents), kept, extents);
  }
  return arrange(sum_all_but(total, result), result);
}

}  // namespace roost::graph::ops
