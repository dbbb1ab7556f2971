// Evaluates a filter on the CPU, 64 rows to a word.
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "device/cpu/context.hpp"
#include "roost/limits.hpp"

namespace roost::cpu {
namespace {

constexpr std::uint32_t word_rows = 64;
static_assert(page_rows % word_rows == 0);

std::uint64_t test_word(const Context& context, const TableView& table, RowSet rows,
                        const Filter& filter, const FilterOp& op, std::uint32_t first) {
  const bool is_range = op.kind == FilterOp::Kind::in_range;
  if (is_range && rows.slots == nullptr) {
    return context.kernels.in_range(&table.cell(first, op.column), op.low, op.span);
  }
  std::uint64_t bits = 0;
  for (std::uint32_t i = 0; i < std::min(word_rows, rows.count - first); ++i) {
    bits |= static_cast<std::uint64_t>(filter.test(op, table.cell(rows[first + i], op.column)))
            << i;
  }
  return bits;
}

std::uint64_t evaluate_word(const Context& context, const TableView& table, RowSet rows,
                            const Filter& filter, std::uint32_t first) {
  std::array<std::uint64_t, Limits::condition_depth> stack;
  std::uint64_t* top = stack.data();
  for (const FilterOp& op : std::span(filter.ops, filter.op_count)) {
    if (op.is_test()) {
      *top++ = test_word(context, table, rows, filter, op, first);
    } else if (op.kind == FilterOp::Kind::negate) {
      top[-1] = ~top[-1];
    } else {
      --top;
      top[-1] = op.kind == FilterOp::Kind::both ? top[-1] & *top : top[-1] | *top;
    }
  }
  return stack[0] & (~std::uint64_t{0} >> (word_rows - std::min(word_rows, rows.count - first)));
}

}  // namespace

std::uint32_t filter(const Context& context, const TableView& table, RowSet rows,
                     const Filter& filter, Slot* passed) {
  // Each range lists its rows in place, and the lists are closed up afterwards.
  constexpr std::size_t range_rows = 16'384;
  std::vector<std::uint32_t> counts(ceil_div(rows.count, range_rows));
  context.workers.run(rows.count, range_rows, [&](std::size_t begin, std::size_t end, auto) {
    Slot* out = passed + begin;
    for (std::uint32_t first = begin; first < end; first += word_rows) {
      std::uint64_t bits = evaluate_word(context, table, rows, filter, first);
      for (; bits != 0; bits &= bits - 1) *out++ = rows[first + std::countr_zero(bits)];
    }
    counts[begin / range_rows] = out - (passed + begin);
  });
  std::uint32_t total = 0;
  for (std::size_t range = 0; range < counts.size(); total += counts[range++]) {
    std::memmove(passed + total, passed + range * range_rows, counts[range] * sizeof(Slot));
  }
  return total;
}

}  // namespace roost::cpu
