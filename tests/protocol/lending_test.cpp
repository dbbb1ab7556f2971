// How long memory that one process lends to another is kept. Host memory stands in for a GPU's.
#include "protocol/relay.hpp"
#include "tests/protocol/support.hpp"

namespace roost::test {

BOOST_AUTO_TEST_SUITE(lending)

BOOST_AUTO_TEST_CASE(the_loop_hears_when_another_thread_drops_the_last_copy) {
  protocol::Loop loop;
  const kj::WaitScope scope(loop.events());
  ScriptedNode node;
  protocol::Relay relay(node, loop);
  std::shared_ptr<void> mapping = std::make_shared<int>();
  const std::weak_ptr<void> original = mapping;
  bool heard = false;
  const auto hearing = relay.released(mapping).then([&] { heard = true; }).eagerlyEvaluate(nullptr);
  BOOST_TEST(mapping.get() == original.lock().get());
  relay.deliver();
  loop.run();
  BOOST_TEST(!heard);

  std::thread([&] { mapping.reset(); }).join();
  BOOST_TEST(loop.wait(deadline_after(Seconds(30))));
  relay.deliver();
  loop.run();
  BOOST_TEST((heard && original.expired() && relay.idle()));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
