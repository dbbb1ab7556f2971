// How long memory that one process lends to another is kept. Host memory stands in for a GPU's.
#include "protocol/gpu_passing.hpp"
#include "protocol/relay.hpp"
#include "protocol/transfers.hpp"
#include "tests/protocol/raw_peer.hpp"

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

BOOST_AUTO_TEST_CASE(an_idle_lease_lapses) {
  protocol::TransferBudget budget(100);
  protocol::Transfers transfers(budget);
  const GpuTensor tensor{DType::uint8, {60}, 0, std::make_shared<int>()};
  BOOST_TEST(transfers.end_lease(transfers.lease(tensor)));
  const std::uint64_t id = transfers.lease(tensor);
  CHECK_FAILS(transfers.lease(tensor), overloaded, "others hold 60");
  transfers.sweep();
  BOOST_TEST(!transfers.delivered());
  transfers.sweep();
  BOOST_TEST((transfers.delivered() && tensor.data.use_count() == 1));
  BOOST_TEST(!transfers.end_lease(id));
}

BOOST_FIXTURE_TEST_CASE(a_server_uses_only_the_gpus_of_its_node, Scripted) {
  CHECK_FAILS(protocol::accept_gpu("any", "", {.devices = {{.name = "cpu:0"}}}), unsupported,
              "node's devices");
  RawPeer peer(protocol::connect_unix(path()));
  peer.write(peer.call("get", [](capnp::DynamicStruct::Builder params) {
    params.as<Roost::GetParams>().initOptions().getGpu().setNumber(0);
  }));
  check_says(peer.answer(), "unsupported: this connection does not share cuda:0");
  BOOST_CHECK(node->idle());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
