// What every link between members does, and how NCCL's recovers.
#include <random>

#include "device/open_devices.hpp"
#include "tests/cluster/linked_members.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/errors.hpp"

namespace roost::cluster::test {
namespace {

using roost::test::needs;
using Fault = FakeFabric::Fault;
using State = FakeFabric::State;

std::uint64_t by_nccl(Way way, std::uint64_t bytes) {
  return way == Way::connection || way == Way::connection_of_processes ? 0 : bytes;
}

/// Whether a new tensor goes from one GPU to the other by NCCL. It must arrive either way.
bool crosses_nccl(LinkedMembers& members, const std::string& from, const std::string& to) {
  const std::uint64_t before = members.counts(to).nccl_bytes_received;
  BOOST_CHECK(members.fetch(to, members.offer(from, Where::gpu, {1000})));
  return members.counts(to).nccl_bytes_received == before + 1000;
}

void hang_a_transfer(LinkedMembers& members, std::future<bool>& fetched, Duration time = 30s) {
  members.fabric.inject(Fault::hangs);
  fetched = members.start_fetch("b", members.offer("a", Where::gpu, {1000}), Where::gpu, time);
  BOOST_REQUIRE(members.fabric.wait_until([](const State& state) { return state.hanging == 1; }));
}

}  // namespace

#define ON_LINK(name, way, ...)                        \
  BOOST_AUTO_TEST_CASE(name##_by_##way, __VA_ARGS__) { \
    LinkedMembers members(Way::way);                   \
    name(members, Way::way);                           \
  }

#define ON_EVERY_LINK(name)                                               \
  static void name(LinkedMembers& members, Way way);                      \
  ON_LINK(name, connection, *boost::unit_test::label("cpu"))              \
  ON_LINK(name, connection_of_processes, *boost::unit_test::label("cpu")) \
  ON_LINK(name, fake_nccl, *boost::unit_test::label("cpu"))               \
  ON_LINK(name, nccl_of_processes, *needs("cuda:0"))                      \
  ON_LINK(name, nccl_in_one_process, *needs_two_gpus())                   \
  static void name(LinkedMembers& members, Way way)

static auto needs_two_gpus() {
  return boost::unit_test::precondition([](boost::unit_test::test_unit_id) {
    boost::test_tools::assertion_result result(gpu_names().size() > 1);
    result.message() << "no cuda:1";
    return result;
  });
}

// No test: it is how this program becomes a member for one.
BOOST_AUTO_TEST_CASE(linked_member, *boost::unit_test::disabled()) {
  LinkedMembers::serve_if_child();
}

BOOST_AUTO_TEST_SUITE(links)

ON_EVERY_LINK(a_tensor_arrives_whole_wherever_it_is_wanted) {
  std::uint64_t between_gpus = 0;
  for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{7, 3}, Shape{300, 1001}}) {
    for (const Where from : {Where::host, Where::gpu}) {
      const Offer offer = members.offer("a", from, shape, DType::float16);
      BOOST_CHECK(offer.shape == shape && offer.dtype == DType::float16);
      for (const char* node : {"a", "b"}) {
        BOOST_CHECK(members.fetch(node, offer, Where::host));
        BOOST_CHECK(members.fetch(node, offer, Where::gpu));
      }
      if (from == Where::gpu) between_gpus += offer.bytes();
    }
  }
  BOOST_CHECK_EQUAL(members.counts("a").nccl_bytes_sent, by_nccl(way, between_gpus));
  BOOST_CHECK_EQUAL(members.counts("b").nccl_bytes_received, by_nccl(way, between_gpus));

  const Offer offer = members.offer("b", Where::gpu, {5});
  CHECK_FAILS(members.fetch("a", offer, Where::missing_gpu), unsupported, "cuda:1000");
  CHECK_FAILS(members.start_fetch("a", offer, Where::gpu, 0s).get(), timeout, "deadline");
  BOOST_CHECK(members.fetch("a", offer));

  members.end_claim();
  for (const char* node : {"a", "b"})
    CHECK_FAILS(members.fetch(node, offer), unavailable, "no longer");
}

ON_EVERY_LINK(transfers_in_all_directions_at_once_keep_apart) {
  std::mt19937 random(8);
  const Strings nodes{"a", "b", "c"};
  std::vector<Offer> offers;
  for (std::size_t count = 0; count < 30; ++count) {
    // Few sizes, so that a mix-up would often fit.
    offers.push_back(members.offer(nodes[count % 3], Where::gpu, {1 << (random() % 3 * 8)}));
  }
  std::vector<std::future<bool>> fetches;
  std::uint64_t sent_by_b = 0;
  for (int count = 0; count < 200; ++count) {
    const Offer& offer = offers[random() % offers.size()];
    const std::string& node = nodes[random() % 3];
    if (offer.node == "b" && node != "b") sent_by_b += offer.bytes();
    fetches.push_back(members.start_fetch(node, offer, Where::gpu));
  }
  for (std::future<bool>& fetched : fetches) BOOST_CHECK(fetched.get());
  BOOST_CHECK_EQUAL(members.counts("b").nccl_bytes_sent, by_nccl(way, sent_by_b));
  if (way == Way::fake_nccl) BOOST_CHECK_EQUAL(members.fabric.state().communicators, 3);
}

ON_EVERY_LINK(the_survivor_of_a_sender_gets_all_or_nothing_and_goes_on) {
  const Offer offer = members.offer("a", Where::gpu, {16 << 20});
  std::vector<std::future<bool>> fetches(6);
  for (auto& fetched : fetches) fetched = members.start_fetch("b", offer, Where::gpu);
  fetches.front().wait();
  members.stop("a");
  for (std::future<bool>& fetched : fetches) {
    const Failure failure = attempt([&] { BOOST_CHECK(fetched.get()); });
    BOOST_CHECK(!failure || failure->kind() == ErrorKind::unavailable);
  }
  CHECK_FAILS(members.fetch("b", offer), unavailable, "");
  BOOST_CHECK_EQUAL(crosses_nccl(members, "c", "b"), by_nccl(way, 1) > 0);
}

BOOST_AUTO_TEST_CASE(a_failed_transfer_takes_the_connection_and_the_next_rebuilds) {
  LinkedMembers members(Way::fake_nccl);
  BOOST_CHECK(crosses_nccl(members, "a", "b"));
  int communicators = 1;
  for (const Fault fault : {Fault::fails_sender, Fault::fails_receiver, Fault::cuts_short}) {
    for (const auto& [from, to] : {std::pair("a", "b"), std::pair("b", "a")}) {
      members.fabric.inject(fault);
      BOOST_CHECK(!crosses_nccl(members, from, to));
      BOOST_CHECK(crosses_nccl(members, from, to) && crosses_nccl(members, to, from));
      BOOST_CHECK_EQUAL(members.fabric.state().communicators, ++communicators);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_hung_transfer_is_aborted_at_its_deadline_and_not_tried_again_at_once) {
  LinkedMembers members(Way::fake_nccl, [](Settings& settings, FakeFabric&) {
    settings.gpus->times.transfer = settings.gpus->times.connect = 100ms;
  });
  members.fabric.inject(Fault::hangs);
  BOOST_CHECK(!crosses_nccl(members, "a", "b"));
  BOOST_CHECK(members.fabric.wait_until([](const State& state) { return state.ranks == 0; }));
  BOOST_CHECK(!crosses_nccl(members, "a", "b"));
  BOOST_CHECK_EQUAL(members.fabric.state().communicators, 1);
}

BOOST_AUTO_TEST_CASE(gpus_that_could_not_connect_try_again_after_a_pause) {
  LinkedMembers members(Way::fake_nccl,
                        [](Settings& settings, FakeFabric&) { settings.gpus->times.pause = 0s; });
  members.fabric.inject(Fault::fails_receiver);
  BOOST_CHECK(!crosses_nccl(members, "a", "b"));
  BOOST_CHECK(crosses_nccl(members, "a", "b"));
}

BOOST_AUTO_TEST_CASE(
    a_hung_transfer_holds_up_neither_its_caller_nor_others_and_ends_with_its_peer) {
  LinkedMembers members(Way::fake_nccl, [](Settings& settings, FakeFabric&) {
    if (settings.name == "c") settings.gpus->times.turn = 200ms;
    settings.gpus->times.transfer = 1h;
  });
  BOOST_CHECK(crosses_nccl(members, "a", "b"));
  std::future<bool> fetched;
  hang_a_transfer(members, fetched, 2s);
  BOOST_CHECK(!crosses_nccl(members, "b", "c"));
  CHECK_FAILS(fetched.get(), timeout, "deadline");

  auto queued = members.start_fetch("b", members.offer("a", Where::gpu, {10}), Where::gpu);
  members.stop("a");
  CHECK_FAILS(queued.get(), unavailable, "");
  BOOST_CHECK(members.fabric.wait_until([](const State& state) { return state.ranks == 0; }));
  members.start("a");
  BOOST_CHECK(crosses_nccl(members, "a", "b"));
}

BOOST_AUTO_TEST_CASE(a_sender_keeps_its_memory_until_it_has_outlived_its_receiver) {
  LinkedMembers members(
      Way::fake_nccl, [](Settings& settings, FakeFabric&) { settings.gpus->times.transfer = 1h; });
  std::future<bool> fetched;
  hang_a_transfer(members, fetched);
  members.end_claim();
  BOOST_CHECK_EQUAL(members.fabric.state().buffers, 2);
  members.stop("b");
  BOOST_CHECK(members.fabric.wait_until([](const State& state) { return state.buffers == 0; }));
  BOOST_CHECK(crosses_nccl(members, "a", "c"));
}

BOOST_AUTO_TEST_CASE(each_pair_of_gpus_has_a_communicator) {
  LinkedMembers members(Way::fake_nccl);
  for (const Where from : {Where::gpu, Where::second_gpu}) {
    const Offer offer = members.offer("b", from, {100});
    for (const char* node : {"a", "a", "b"}) {
      BOOST_CHECK(members.fetch(node, offer) && members.fetch(node, offer, Where::second_gpu));
    }
  }
  BOOST_CHECK_EQUAL(members.counts("a").nccl_bytes_received, 800);
  BOOST_CHECK_EQUAL(members.fabric.state().communicators, 4);
}

BOOST_AUTO_TEST_CASE(between_hosts_both_nodes_must_trust_the_fabric) {
  LinkedMembers members(Way::fake_nccl, [](Settings& settings, FakeFabric& fabric) {
    settings.gpus = fabric.gpus_at({settings.name, settings.name, "", Binding::anywhere});
    settings.gpus->times = patient_times;
    settings.trusted_fabric = settings.name != "c";
  });
  BOOST_CHECK(crosses_nccl(members, "a", "b"));
  BOOST_CHECK(!crosses_nccl(members, "a", "c") && !crosses_nccl(members, "c", "a"));
  BOOST_CHECK_EQUAL(members.fabric.state().communicators, 1);
}

BOOST_AUTO_TEST_CASE(a_node_without_nccl_uses_the_connection) {
  LinkedMembers members(Way::fake_nccl, [](Settings& settings, FakeFabric& fabric) {
    if (settings.name == "c")
      settings.gpus = fabric.gpus_at({"here", "c", "", Binding::loopback}, false);
  });
  BOOST_CHECK(!crosses_nccl(members, "a", "c") && !crosses_nccl(members, "c", "a"));
  BOOST_CHECK_EQUAL(members.fabric.state().communicators, 0);
}

BOOST_AUTO_TEST_CASE(nccl_joins_only_gpus_that_it_can_and_may) {
  const Site own{"h", "g", "", Binding::loopback, false, 1};
  const auto objection = [&](const Site& other) {
    BOOST_CHECK_EQUAL(objection_to_nccl(own, other), objection_to_nccl(other, own));
    return objection_to_nccl(own, other);
  };
  BOOST_CHECK_EQUAL(objection({"h", "other", "", Binding::loopback, false, 1}), "");
  BOOST_CHECK_EQUAL(objection({"h", "g", "other", Binding::loopback, false, 1}), "");
  BOOST_CHECK_NE(objection(own), "");
  BOOST_CHECK_NE(objection({"h", "other", "", Binding::loopback, false, 2}), "");
  BOOST_CHECK_NE(objection({"other", "other", "", Binding::loopback, true, 1}), "");
  BOOST_CHECK_NE(objection({"h", "other", "", Binding::anywhere, true, 1}), "");
  BOOST_CHECK_NE(objection({"h", "other", "", Binding::unusable, true, 1}), "");
}

BOOST_AUTO_TEST_CASE(only_the_environment_binds_nccl_to_loopback) {
  const auto binding = [](const std::map<std::string, const char*>& variables) {
    return nccl_binding(
        [&](const char* name) { return variables.contains(name) ? variables.at(name) : nullptr; });
  };
  const char* interface = "NCCL_SOCKET_IFNAME";
  BOOST_CHECK(binding({}) == Binding::anywhere);
  BOOST_CHECK(binding({{interface, "lo,eth0"}}) == Binding::anywhere);
  BOOST_CHECK(binding({{interface, "^lo"}}) == Binding::anywhere);
  BOOST_CHECK(binding({{interface, "lo"}}) == Binding::loopback);
  BOOST_CHECK(binding({{interface, "=lo"}, {"NCCL_NET", "Socket"}}) == Binding::loopback);
  BOOST_CHECK(binding({{interface, "lo"}, {"NCCL_NET", "IB"}}) == Binding::unusable);
  BOOST_CHECK(binding({{interface, "lo"}, {"NCCL_COMM_ID", "host:1"}}) == Binding::unusable);
  BOOST_CHECK(binding({{"NCCL_COMM_BLOCKING", "1"}}) == Binding::unusable);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::cluster::test
