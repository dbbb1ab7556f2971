// How the threads of a CPU device share a job.
#include "device/cpu/workers.hpp"

#include <algorithm>
#include <boost/test/unit_test.hpp>

namespace roost::test {

BOOST_AUTO_TEST_SUITE(workers)

BOOST_AUTO_TEST_CASE(each_item_is_done_once_and_no_worker_does_two_ranges_at_a_time) {
  cpu::Workers workers(5);
  std::array<std::atomic<bool>, 5> is_busy{};
  std::atomic<int> mistakes = 0;
  for (std::size_t job = 0; job < 2000; ++job) {
    const std::size_t step = 1 + job % 7;
    std::vector<int> visits(job % 101);
    workers.run(visits.size(), step, [&](std::size_t begin, std::size_t end, unsigned worker) {
      mistakes += is_busy.at(worker).exchange(true) || begin % step != 0 || end - begin > step;
      for (std::size_t i = begin; i < end; ++i) ++visits[i];
      is_busy[worker] = false;
    });
    mistakes += std::ranges::count(visits, 1) != std::ssize(visits);
  }
  BOOST_TEST(mistakes == 0);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
