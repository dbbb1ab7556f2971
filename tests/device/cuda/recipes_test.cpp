// The CUDA source of every kind of kernel, run on the host.
#include <sys/mman.h>

#include <boost/test/unit_test.hpp>
#include <set>

#include "tests/device/cuda/emulator.hpp"
#include "tests/device/cuda/trials.hpp"
#include "tests/support/kernel_case.hpp"

namespace roost::test {
namespace {

using enum DType;
using kernel::Op;
using Index = std::int64_t;

void check_emulated(const KernelCases& cases) {
  std::vector<cuda::Recipe> recipes;
  for (const KernelCase& one : cases) recipes.push_back(cuda::recipe_for(one.kernel, small_gpu));
  Emulator emulator(recipes);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    BOOST_TEST_CHECKPOINT(cases[i].name);
    BOOST_TEST_INFO(recipes[i].description);
    BOOST_TEST(cases[i].mistake([&](const auto&, auto arguments, auto) {
      return emulator.run(recipes[i], arguments);
    }) == "");
  }
}

/// With aligned arguments that hold nothing.
cuda::Recipe recipe_on_h100(const Shape& extents, std::size_t reduced,
                            const std::function<void(LoopCase&)>& write) {
  LoopCase c("", extents, reduced);
  write(c);
  c.kernel.alignments.assign(c.kernel.alignments.size(), 256);
  return cuda::recipe_for(c.kernel, {90, 132});
}

void write_softmax(LoopCase& c) {
  const int x = c.load(float32, c.dense(), {});
  const int powers = c.map(Op::exp, c.map(Op::sub, x, c.reduce(Op::max, x)));
  c.store(c.map(Op::div, powers, c.reduce(Op::add, powers)), c.dense());
}

void write_mean_over_tokens(LoopCase& c) {
  const Shape& extents = c.loop().extents;
  const int sum = c.reduce(Op::add, c.load(float32, c.strides({0, 2, 1}), {}));
  c.store(c.map(Op::div, sum, c.constant(float32, extents[2])), c.leading());
}

}  // namespace

BOOST_AUTO_TEST_SUITE(cuda_recipes)

BOOST_AUTO_TEST_CASE(every_operation_and_cast_is_right) {
  check_emulated(scalar_cases());
}

BOOST_AUTO_TEST_CASE(the_loops_of_models_are_right) {
  check_emulated(loop_cases());
}

BOOST_AUTO_TEST_CASE(random_loops_are_exact) {
  KernelCases cases;
  for (std::uint64_t seed = 0; seed < 60; ++seed) cases.push_back(random_loop(seed));
  check_emulated(cases);
}

BOOST_AUTO_TEST_CASE(scans_sorts_scatters_and_bags_are_right) {
  check_emulated(special_cases());
}

BOOST_AUTO_TEST_CASE(attention_is_right) {
  check_on_emulated_gpu(attention_trials());
}

BOOST_AUTO_TEST_CASE(products_that_no_library_takes_are_right) {
  check_on_emulated_gpu(product_trials());
}

BOOST_AUTO_TEST_CASE(a_loop_may_have_more_numbers_than_a_launch_has_parameters) {
  LoopCase c("many strides", {2, 3, 5});
  int sum = c.constant(int32, 0);
  for (Index i = 0; i < 70; ++i) {
    const int x = c.load(int32, {20 + i, -5, 2}, c.integers(-9, 9));
    sum = c.map(Op::add, sum, c.map(Op::mul, x, c.constant(int32, i - 30)));
  }
  check_emulated({c.store(sum, c.dense()).solve()});
}

BOOST_AUTO_TEST_CASE(indices_reach_past_32_bits) {
  constexpr Index far = Index{3} << 30;
  LoopCase c("far rows", {3, 2, 40}, 1);
  const int bytes = c.cast(int64, c.load(uint8, {0, 40, 1}, {}));
  const int sum = c.reduce(Op::add, c.map(Op::mul, bytes, c.index({far, 0, 0}, 1)));
  c.store(sum, c.leading());
  c.loop().body[0].strides[0] = far;
  c.kernel.alignments = {8, 8};
  const cuda::Recipe recipe = cuda::recipe_for(c.kernel, small_gpu);

  constexpr std::size_t size = 2 * far + 80;
  const std::shared_ptr<void> pages(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
                                    [](void* start) { munmap(start, size); });
  BOOST_REQUIRE(pages.get() != MAP_FAILED);
  std::vector<Index> wanted;
  for (Index row = 0; row < 6; ++row) {
    std::fill_n(static_cast<char*>(pages.get()) + row / 2 * far + row % 2 * 40, 40, row + 1);
    wanted.push_back(40 * (row + 1) * (row / 2 * far + 1));
  }
  std::vector<Index> sums(6);
  Emulator({&recipe, 1}).run(recipe, std::array<void*, 2>{pages.get(), sums.data()});
  BOOST_TEST(sums == wanted, boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(common_loops_get_the_schedule_that_suits_them) {
  const auto softmax = [](const Shape& extents) {
    return recipe_on_h100(extents, 1, write_softmax).description;
  };
  BOOST_TEST(softmax({64, 384}) == "32 threads for each row, in registers, vectors of 4");
  BOOST_TEST(softmax({4, 16384}) == "512 threads for each row, in registers, vectors of 4");
  BOOST_TEST(softmax({999, 3}) == "a thread for each row, in registers");
  BOOST_TEST(softmax({1 << 20}) == "512 threads for each row in each of 64 parts, vectors of 4");
  BOOST_TEST(recipe_on_h100({8, 384, 128}, 1, write_mean_over_tokens).description ==
             "32 threads for each column, in registers, vectors of 4");
  const auto copy = [](DType dtype, const std::vector<int>& order) {
    return recipe_on_h100(
               {4, 64, 96}, 0,
               [&](LoopCase& c) { c.store(c.load(dtype, c.strides(order), {}), c.dense()); })
        .description;
  };
  BOOST_TEST(copy(float16, {1, 0, 2}) == "elementwise, vectors of 8");
  BOOST_TEST(copy(float32, {2, 0, 1}) == "transposing tiles");
}

BOOST_AUTO_TEST_CASE(a_stream_of_new_shapes_needs_few_kernels) {
  std::set<std::string> softmaxes;
  std::set<std::string> means;
  for (Index tokens = 2; tokens <= 512; ++tokens) {
    const Index batch = 2 + tokens % 5;
    softmaxes.insert(recipe_on_h100({batch, tokens}, 1, write_softmax).steps.at(0).source);
    means.insert(recipe_on_h100({batch, 32, tokens}, 1, write_mean_over_tokens).steps.at(0).source);
  }
  BOOST_TEST(softmaxes.size() <= 32);
  BOOST_TEST(means.size() <= 16);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
