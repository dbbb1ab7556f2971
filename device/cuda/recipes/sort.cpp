// The stages of a sort, and the scatter that rests on one.
#include <algorithm>
#include <bit>

#include "core/fail.hpp"
#include "device/cuda/recipes/writers.hpp"
#include "device/portable.hpp"

namespace roost::cuda {
namespace {

constexpr std::int64_t tile = 2048;
constexpr unsigned tile_threads = 512;
constexpr unsigned threads = 256;

int bits_for(std::int64_t count) {
  return static_cast<int>(std::bit_width<std::uint64_t>(count - 1));
}

/// What a stage leaves of each row: sorted runs, each padded to one size.
struct Runs {
  std::int64_t count, size;
  bool is_merged;

  [[nodiscard]] std::int64_t entries() const { return count * size; }
};

std::vector<Runs> stages_of(const kernel::Sort& sort) {
  std::vector<Runs> stages{{ceil_div(sort.length, tile), std::min(sort.keep, tile), false}};
  for (Runs last = stages.back(); last.count > 1; last = stages.back()) {
    // A few of many are found in fewer launches by sorting the winners again.
    stages.push_back(sort.keep <= tile / 4
                         ? Runs{ceil_div(last.entries(), tile), sort.keep, false}
                         : Runs{ceil_div(last.count, 2), std::min(2 * last.size, sort.keep), true});
  }
  return stages;
}

void add_sort(Recipe& recipe, const kernel::Sort& sort, Address in, Address out) {
  if (sort.length > INT32_MAX) {
    fail(ErrorKind::unsupported, "a GPU cannot sort an axis of {} elements", sort.length);
  }
  const std::vector<Runs> stages = stages_of(sort);
  std::array<std::int64_t, 2> entries{};
  for (std::size_t i = 0; i + 1 < stages.size(); ++i) {
    entries[i % 2] = std::max(entries[i % 2], sort.rows * stages[i].entries());
  }
  const std::size_t key_bytes = size_of(sort.dtype);
  const std::array buffers{recipe.reserve(entries[0] * 2 * key_bytes),
                           recipe.reserve(entries[1] * 2 * key_bytes)};
  const std::string key = fmt::format("uint{}", 8 * key_bytes);
  const std::string entry = fmt::format("Entry<{}>", key);

  Runs from{1, sort.length, false};
  for (std::size_t i = 0; i < stages.size(); from = stages[i++]) {
    const Runs& to = stages[i];
    StepWriter writer;
    std::string operands = i == 0 ? writer.input(key, in) : writer.input(entry, buffers[1 - i % 2]);
    operands +=
        ", " + (to.count == 1 ? writer.output("int64", out) : writer.output(entry, buffers[i % 2]));
    if (to.is_merged) {
      const std::int64_t items = sort.rows * 2 * to.count * from.size;
      const std::string call = fmt::format("merge_runs({}, {});", operands,
                                           writer.numbers({items, from.count, from.size, to.size}));
      recipe.steps.push_back(
          std::move(writer).finish("sort", call, threads, ceil_div(items, threads)));
    } else {
      const int span_bits = bits_for(std::min(from.entries(), tile));
      const std::int64_t spans = sort.rows * to.count;
      const std::string call =
          fmt::format("sort_tiles<{}, {}, {}>({}, {});", i == 0 ? type_name(sort.dtype) : key, key,
                      tile, operands,
                      writer.numbers({from.entries(), to.count, spans, span_bits, bits_for(to.size),
                                      to.size, sort.descending ? 1 : 0}));
      recipe.steps.push_back(
          std::move(writer).finish("sort", call, tile_threads, ceil_div(spans, tile >> span_bits)));
    }
  }
}

}  // namespace

Recipe write(const kernel::Sort& sort, const Target& /*target*/) {
  Recipe recipe{.description = sort.keep < sort.length ? "bitonic selection" : "bitonic sort"};
  add_sort(recipe, sort, {0}, {1});
  return recipe;
}

Recipe write(const kernel::Scatter& scatter, const Target& /*target*/) {
  Recipe recipe{.description = "scatter in sorted order"};
  const Address order = recipe.reserve(scatter.count * sizeof(std::int64_t));
  add_sort(recipe, {DType::int64, 1, scatter.count, scatter.count}, {0}, order);

  const std::string_view type = type_name(scatter.dtype);
  StepWriter writer;
  std::string operands = writer.input("int64", {0});
  operands += ", " + writer.input("int64", order);
  operands += ", " + writer.input(type, {1});
  operands += ", " + writer.output(type, {2});
  operands += ", " + writer.numbers({scatter.count, scatter.width});
  const std::string call =
      fmt::format("scatter<{}>({});", scatter.op ? fold_name(*scatter.op, type) : "void", operands);
  recipe.steps.push_back(std::move(writer).finish(
      "scatter", call, threads, ceil_div(scatter.count * scatter.width, threads)));
  return recipe;
}

}  // namespace roost::cuda
