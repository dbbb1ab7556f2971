// How the launcher divides a machine among its nodes.
#include <boost/test/unit_test.hpp>
#include <map>

#include "cluster/launch/programs.hpp"

namespace roost::cluster::launch {

BOOST_AUTO_TEST_SUITE(shares)

BOOST_AUTO_TEST_CASE(every_gpu_is_used_and_none_beyond_its_budget) {
  constexpr std::uint64_t budget = 720'720;
  Machine machine{{}, budget, 1000, 16};
  for (std::size_t gpus = 1; gpus <= 8; ++gpus) {
    machine.gpus.push_back("cuda:" + std::to_string(gpus));
    for (std::size_t nodes = 1; nodes <= 16; ++nodes) {
      std::map<std::string, std::uint64_t> taken;
      for (std::size_t node = 0; node < nodes; ++node) {
        const Settings share = share_of({}, machine, node, nodes);
        BOOST_TEST(share.devices.size() >= std::max<std::size_t>(1, gpus / nodes));
        BOOST_TEST(share.devices.size() <= (gpus + nodes - 1) / nodes);
        for (const std::string& gpu : share.devices) {
          taken[gpu] += share.device_memory.value_or(budget);
        }
      }
      for (const std::string& gpu : machine.gpus) BOOST_TEST(taken[gpu] == budget);
    }
  }
}

BOOST_AUTO_TEST_CASE(each_node_has_all_cpu_devices_and_what_the_operator_asks_for) {
  const Machine machine{{}, 0, 1200, 2};
  const Settings share = share_of({.devices = {"cpu:0", "cpu:1"}}, machine, 2, 3);
  BOOST_TEST((share.devices == Strings{"cpu:0", "cpu:1"}));
  BOOST_TEST((share.device_memory == 100 && share.host_memory == 160 && share.threads == 1));
  const Settings asked = share_of({{}, 7, 8, 9}, machine, 0, 3);
  BOOST_TEST((asked.device_memory == 7 && asked.host_memory == 8 && asked.threads == 9));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::cluster::launch
