// Affine positions and the arena, against brute force.
#include "graph/indexing.hpp"

#include <boost/test/unit_test.hpp>
#include <random>

#include "graph/passes/passes.hpp"

namespace roost::graph {
namespace {

std::int64_t weigh(std::int64_t position, const Shape& shape, const Ints& strides) {
  std::int64_t sum = 0;
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    sum += position % shape[axis] * strides[axis];
  }
  return sum;
}

BOOST_AUTO_TEST_SUITE(indexing)

BOOST_AUTO_TEST_CASE(a_position_that_is_called_affine_is_right_at_every_point) {
  std::mt19937 random(7);
  const auto draw = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  int affine = 0;
  for (int round = 0; round < 20'000; ++round) {
    Shape shape(draw(1, 3));
    Ints strides;
    for (std::int64_t& extent : shape) {
      extent = draw(1, 6);
      strides.push_back(draw(-7, 7));
    }
    Shape loop(draw(1, 3));
    Affine position{draw(0, static_cast<int>(count_of(shape)) - 1)};
    std::int64_t low = position.offset;
    std::int64_t high = position.offset;
    for (std::int64_t& extent : loop) {
      extent = draw(2, 4);
      const std::int64_t by = position.by.emplace_back(draw(-6, 12));
      (by < 0 ? low : high) += by * (extent - 1);
    }
    if (low < 0 || high >= count_of(shape)) continue;
    const auto result = restride(position, loop, shape, strides);
    const auto* moved = std::get_if<Affine>(&result);
    affine += moved != nullptr ? 1 : 0;
    for (std::int64_t point = 0; moved != nullptr && point < count_of(loop); ++point) {
      BOOST_REQUIRE_EQUAL(moved->offset + weigh(point, loop, moved->by),
                          weigh(position.offset + weigh(point, loop, position.by), shape, strides));
    }
  }
  BOOST_TEST(affine > 300);
}

BOOST_AUTO_TEST_CASE(temporaries_that_live_together_never_overlap) {
  std::mt19937 random(8);
  for (int round = 0; round < 200; ++round) {
    std::vector<Lifetime> lives(30);
    for (Lifetime& life : lives) {
      life = {random() % 5000, random() % 20};
      life.last = life.first + random() % 6;
    }
    const MemoryPlan plan = plan_memory(lives);
    for (std::size_t i = 0; i < lives.size(); ++i) {
      BOOST_REQUIRE(plan.offsets[i] % 256 == 0 && plan.offsets[i] + lives[i].bytes <= plan.bytes);
      for (std::size_t j = 0; j < i; ++j) {
        BOOST_REQUIRE(lives[i].last < lives[j].first || lives[j].last < lives[i].first ||
                      lives[i].bytes == 0 || lives[j].bytes == 0 ||
                      plan.offsets[i] + lives[i].bytes <= plan.offsets[j] ||
                      plan.offsets[j] + lives[j].bytes <= plan.offsets[i]);
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace roost::graph
