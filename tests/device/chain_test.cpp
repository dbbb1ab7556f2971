// Rolled chains of windows: what they compute, and that a strip computes nothing twice.
#include <fmt/format.h>

#include <map>

#include "device/strips.hpp"
#include "tests/device/cuda/emulator.hpp"
#include "tests/device/cuda/graphs.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/window_chains.hpp"

namespace roost::test {
namespace {

using kernel::Chain;
using Index = std::int64_t;
using Ints = std::vector<Index>;

Outputs unrolled(const Client& db, const WindowChains& chains) {
  return db.run(chains.graph, chains.inputs, {.optimize = false});
}

void check_outputs(const std::vector<NamedValue>& got, const Outputs& wanted) {
  BOOST_REQUIRE(got.size() == wanted.values.size());
  for (const auto& [name, value] : got) {
    BOOST_TEST_INFO(name);
    BOOST_TEST(window_difference(std::get<Tensor>(value), wanted[name]) == "");
  }
}

std::vector<kernel::Rolling> rolled_of(const std::vector<kernel::Kernel>& kernels) {
  std::vector<kernel::Rolling> rolled;
  for (const kernel::Kernel& kernel : kernels) {
    if (const auto* one = std::get_if<kernel::Rolling>(&kernel.work)) rolled.push_back(*one);
  }
  return rolled;
}

/// Three 3 by 3 max pools, of which the second has stride 2.
WindowChains pools(const Shape& shape, const Shape& tile) {
  Graph g;
  GraphValue x = g.input("x", DType::float32);
  for (const Index stride : {1, 2, 1}) {
    x = g.op("MaxPool", {x}, {{"kernel_shape", Ints{3, 3}}, {"strides", Ints{stride, stride}}});
  }
  g.output("y", x);
  Tensor data(DType::float32, shape);
  std::uint64_t state = 1;
  for (float& value : data.values<float>()) value = static_cast<float>((state *= 48271) % 1009);
  return {g, {.settings = {.tile = tile}}, {{"x", data}}};
}

/// For each stage, how often one strip computes each of its rows.
std::vector<std::map<Index, int>> count_rows(const kernel::Strips& strips, Index strip) {
  std::vector<std::map<Index, int>> counts(strips.rings.size());
  strips.walk(strips[strip], [&](std::size_t stage, kernel::Span rows) {
    BOOST_REQUIRE(rows.size() <= strips.rings[stage][Chain::row_axis]);
    for (Index row = rows.begin; row < rows.end; ++row) ++counts[stage][row];
  });
  return counts;
}

kernel::Room room_for(Index strips) {
  return {1 << 20, true, strips, 1, 1, 4096, 1};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(chains)

ON_EVERY_DEVICE(random_chains_and_tiles_equal_the_unrolled_run) {
  const Client db = open_on(device);
  const Client reference = open_on("cpu:0");
  for (std::uint64_t seed = 0; seed < (device.starts_with("cuda") ? 30U : 200U); ++seed) {
    const WindowChains chains = random_window_chains(seed);
    db.put_graph("chain", chains.graph, chains.options);
    const Explanation plan = db.explain("chain", chains.inputs);
    BOOST_TEST_INFO_SCOPE("seed " << seed << '\n' << plan.text);
    BOOST_TEST(std::ranges::count(plan.steps, "rolled", &StepInfo::kind) > 0);
    check_outputs(db.run("chain", chains.inputs).values, unrolled(reference, chains));
  }
}

BOOST_AUTO_TEST_CASE(random_chains_as_cuda_source_equal_the_unrolled_run) {
  const Client reference = open_on("cpu:0");
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    const WindowChains chains = random_window_chains(seed, 4);
    const EmulatedRun run = on_emulated_gpu(chains);
    BOOST_TEST(rolled_of(run.kernels).size() >= 4);
    check_outputs(run.outputs, unrolled(reference, chains));
  }
}

BOOST_AUTO_TEST_CASE(rings_too_large_for_shared_memory_take_a_bounded_workspace) {
  const Shape tile{1, 1, 100, 1000};
  const auto recipe_of = [](const EmulatedRun& run) {
    return cuda::recipe_for({rolled_of(run.kernels).at(0)}, small_gpu);
  };
  const WindowChains chains = pools({2, 2, 300, 300}, tile);
  const EmulatedRun run = on_emulated_gpu(chains);
  check_outputs(run.outputs, unrolled(open_on("cpu:0"), chains));
  const std::size_t bytes = recipe_of(run).workspace_bytes;
  BOOST_TEST(bytes > 0);
  BOOST_TEST(recipe_of(on_emulated_gpu(pools({20, 2, 300, 300}, tile), true)).workspace_bytes ==
             bytes);
}

BOOST_AUTO_TEST_CASE(a_strip_computes_no_row_twice) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    for (const auto& [chain] :
         rolled_of(on_emulated_gpu(random_window_chains(seed), true).kernels)) {
      const kernel::Strips strips(*chain, room_for(8));
      int most = 0;
      for (Index strip = 0; strip < strips.count(); ++strip) {
        for (const auto& stage : count_rows(strips, strip)) {
          for (const auto& [row, times] : stage) most = std::max(most, times);
        }
      }
      BOOST_TEST(most == 1, "seed " << seed);
    }
  }
}

BOOST_AUTO_TEST_CASE(only_the_seams_between_strips_are_computed_again) {
  const EmulatedRun run = on_emulated_gpu(pools({1, 1, 329, 9}, {1, 1, 4, 9}), true);
  const kernel::Strips strips(*rolled_of(run.kernels).at(0).chain, room_for(4));
  BOOST_REQUIRE(strips.count() == 4);
  Ints rows(4);
  for (Index strip = 0; strip < 4; ++strip) {
    const auto counts = count_rows(strips, strip);
    for (std::size_t stage = 0; stage < 4; ++stage) rows[stage] += std::ssize(counts[stage]);
  }
  const Ints once_and_three_seams{329 + 3 * 7, 327 + 3 * 5, 163 + 3 * 2, 161};
  BOOST_TEST(rows == once_and_three_seams, boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(a_cuda_block_computes_each_element_once) {
  WindowChains chains = pools({1, 3, 25, 25}, {1, 3, 2, 25});
  const kernel::Rolling rolled = rolled_of(on_emulated_gpu(chains, true).kernels).at(0);
  cuda::Recipe recipe = cuda::recipe_for({rolled}, small_gpu);
  // The emulated kernel is in this process, so it can count into this array.
  Ints counts(4);
  std::string& source = recipe.steps.at(0).source;
  std::size_t at = 0;
  for (Index& count : counts) {
    at = source.find(';', source.find("float values", at)) + 1;
    source.insert(at,
                  fmt::format("*(long*){} += __builtin_popcount(cell.real);", fmt::ptr(&count)));
  }
  std::vector<float> x(std::size_t{3} * 25 * 25);
  std::vector<float> y(x.size());
  Emulator({&recipe, 1}).run(recipe, std::array<void*, 2>{x.data(), y.data()});
  const Ints elements{3L * 25 * 25, 3L * 23 * 23, 3L * 11 * 11, 3L * 9 * 9};
  BOOST_TEST(counts == elements, boost::test_tools::per_element());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
