// The real loop keeps order, and lets alarms be cancelled and hurried.
#include "cluster/thread_loop.hpp"

#include <boost/test/unit_test.hpp>
#include <future>

namespace roost::cluster {

using namespace std::chrono_literals;

BOOST_AUTO_TEST_SUITE(thread_loop)

BOOST_AUTO_TEST_CASE(alarms_ring_in_order_unless_cancelled) {
  ThreadLoop loop;
  std::string rung;
  std::promise<void> done;
  std::vector<Loop::Alarm> alarms;
  loop.post([&] {
    const Deadline now = loop.now();
    alarms = {loop.at(now + 2ms, [&] { rung += 'b'; }), loop.at(now + 1ms, [&] { rung += 'a'; }),
              loop.at(now + 3ms, [&] { done.set_value(); }), loop.at(now, [&] { rung += 'x'; })};
    alarms.pop_back();
  });
  done.get_future().wait();
  BOOST_TEST(rung == "ab");
}

BOOST_AUTO_TEST_CASE(stopping_waits_for_offloaded_work_and_hurried_alarms) {
  ThreadLoop loop;
  std::string steps;
  Loop::Alarm alarm;
  const auto then = [&] {
    steps += loop.is_this_thread() ? 't' : '?';
    alarm = loop.at(loop.now() + 24h, [&] { steps += 'a'; });
    loop.hurry();
  };
  loop.post([&] { loop.offload([&] { steps += loop.is_this_thread() ? '?' : 'w'; }, then); });
  loop.stop();
  BOOST_TEST(steps == "wta");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::cluster
