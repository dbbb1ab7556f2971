// The pool's reuse of memory, and its budget.
#include "device/buffer_pool.hpp"

#include <random>

#include "device/cpu/host_memory.hpp"
#include "tests/support/errors.hpp"

namespace roost::test {
namespace {

constexpr std::size_t mib = std::size_t{1} << 20;

struct Pool {
  cpu::HostMemory memory;
  BufferPool pool{memory, "cpu:7", 256 * mib};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(buffer_pool, Pool)

BOOST_AUTO_TEST_CASE(the_smallest_gap_that_fits_is_reused) {
  Buffer large = pool.allocate(4096);
  const Buffer wall = pool.allocate(1);
  Buffer small = pool.allocate(1024);
  const Buffer other_wall = pool.allocate(1);
  const std::byte* gap = small.data();
  large = {};
  small = {};
  BOOST_CHECK(pool.allocate(1000).data() == gap);
  BOOST_TEST(pool.driver_allocations() == 1U);
}

BOOST_AUTO_TEST_CASE(idle_slabs_make_way_and_the_budget_holds) {
  (void)pool.allocate(100 * mib);
  const Buffer held = pool.allocate(200 * mib);
  BOOST_TEST(pool.reserved_bytes() == 200 * mib);
  CHECK_FAILS(pool.allocate(57 * mib), exhausted, "cpu:7 has no room for 59768832 more bytes");
  CHECK_FAILS(pool.allocate(SIZE_MAX), exhausted, "budget of 268435456");
  BOOST_TEST(pool.allocate(56 * mib).bytes() == 56 * mib);
}

BOOST_AUTO_TEST_CASE(a_small_buffer_does_not_pin_a_huge_slab) {
  (void)pool.allocate(200 * mib);
  const Buffer small = pool.allocate(64);
  pool.trim(0);
  BOOST_TEST(pool.reserved_bytes() == 8 * mib);
}

BOOST_AUTO_TEST_CASE(random_buffers_never_overlap_and_all_memory_comes_back) {
  std::mt19937 random(1);
  std::map<std::byte*, Buffer> held;
  for (int step = 0; step < 5000; ++step) {
    if (held.size() > random() % 60) {
      held.erase(std::next(held.begin(), static_cast<int>(random() % held.size())));
      continue;
    }
    Buffer buffer = pool.allocate(1 + random() % (std::size_t{1} << (random() % 23)));
    const auto next = held.lower_bound(buffer.data());
    BOOST_REQUIRE(next == held.end() || buffer.data() + buffer.bytes() <= next->first);
    BOOST_REQUIRE(next == held.begin() ||
                  std::prev(next)->first + std::prev(next)->second.bytes() <= buffer.data());
    held.emplace(buffer.data(), std::move(buffer));
  }
  held.clear();
  BOOST_TEST(pool.used_bytes() == 0U);
  pool.trim(0);
  BOOST_TEST(pool.reserved_bytes() == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
