// Gathers bags into as few launches as their types allow.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>

#include "device/cuda/recipes/writers.hpp"
#include "device/portable.hpp"

namespace roost::cuda {
namespace {

constexpr int arguments_per_bag = kernel::Bag::arguments;
constexpr std::size_t words_per_bag = arguments_per_bag + 9;
constexpr std::size_t bags_per_launch = (Step::most_words - 1) / words_per_bag;
constexpr unsigned threads = 128;

int vector_of(const kernel::Bag& bag, int first_argument, const Target& target) {
  const int vector = 16 / size_of(bag.dtype);
  const bool fits = bag.width % vector == 0 && bag.out_stride % vector == 0 &&
                    target.aligns(first_argument + kernel::Bag::table, bag.dtype, vector) &&
                    target.aligns(first_argument + kernel::Bag::out, bag.dtype, vector);
  return fits ? vector : 1;
}

Step write_step(const kernel::Bags& all, std::span<const int> chosen, int vector) {
  StepWriter writer;
  const std::string bags = writer.record(
      fmt::format("Bags<{}, {}>", type_name(all.bags[chosen[0]].dtype), chosen.size()));
  std::int64_t warps = 0;
  for (const int i : chosen) {
    const kernel::Bag& bag = all.bags[i];
    const std::int64_t columns = bag.width / vector;
    const std::int64_t strips = ceil_div(columns, 32);
    const int column_bits = std::min<int>(std::bit_width<std::uint64_t>(columns - 1), 5);
    for (int n = 0; n < arguments_per_bag; ++n) writer.field({i * arguments_per_bag + n});
    writer.fields({bag.rows, bag.table_rows, bag.width, bag.out_stride, bag.site, column_bits,
                   strips, static_cast<std::int64_t>(bag.pooling.mode),
                   bag.pooling.prunes ? 1 : 0});
    warps = std::max(warps, bag.rows * strips);
  }
  const std::string call = fmt::format("sum_bag<{}>({}.at[blockIdx.y], {});", vector, bags,
                                       writer.output("Faults", {Address::faults}));
  return std::move(writer).finish("bags", call, threads, ceil_div(warps, threads / 32),
                                  std::ssize(chosen));
}

}  // namespace

Recipe write(const kernel::Bags& all, const Target& target) {
  std::map<std::pair<DType, int>, std::vector<int>> kinds;
  for (int i = 0; i < std::ssize(all.bags); ++i) {
    kinds[{all.bags[i].dtype, vector_of(all.bags[i], i * arguments_per_bag, target)}].push_back(i);
  }
  Recipe recipe{.description = "bags, a warp for each row"};
  for (const auto& [kind, members] : kinds) {
    for (std::size_t first = 0; first < members.size(); first += bags_per_launch) {
      const std::size_t count = std::min(bags_per_launch, members.size() - first);
      recipe.steps.push_back(write_step(all, {&members[first], count}, kind.second));
    }
  }
  return recipe;
}

}  // namespace roost::cuda
