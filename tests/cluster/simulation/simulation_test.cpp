// Seeded runs of a cluster under faults. ROOST_SEEDS=FIRST-LAST runs others, and ROOST_SEEDS=N runs
// one and prints all that happens in it.
#include <fmt/ranges.h>

#include <boost/test/unit_test.hpp>

#include "tests/cluster/simulation/clients.hpp"
#include "tests/cluster/simulation/faults.hpp"

namespace roost::cluster::simulation {
namespace {

void await_order(Cluster& cluster, const char* when) {
  if (cluster.world.run_until(40s, [&] { return cluster.disorder().empty(); })) return;
  cluster.world.complain(fmt::format("{}, {}", when, cluster.disorder()));
}

/// A member that still held a warning of a change would have to ask etcd.
void read_without_etcd(Cluster& cluster) {
  World& world = cluster.world;
  world.run_for(2s);
  cluster.etcd.go_down_for(2s);
  for (int host = 0; host < std::ssize(cluster.hosts); ++host) {
    if (cluster.hosts[host].is_retired) continue;
    for (const Entry& entry : cluster.entries()) {
      cluster.submit(host, Info{entry.name}, 1800ms, [&](const Reply& reply) {
        if (const auto* error = std::get_if<Error>(&reply)) world.complain(error->what());
      });
    }
  }
  world.run_for(2s);
  await_order(cluster, "after a pause of etcd");
}

/// What a claim still kept would stay behind.
void delete_everything(Cluster& cluster) {
  const auto host = std::ranges::find(cluster.hosts, false, &Host::is_retired);
  for (const Entry& entry : cluster.entries()) {
    cluster.call(host->node->process.host, Delete{entry.name});
  }
  if (!cluster.entries().empty()) cluster.world.complain("an object cannot be deleted");
  await_order(cluster, "with all deleted");
}

/// Returns the number of calls that succeeded.
std::uint64_t simulate(World& world) {
  Cluster cluster(world);
  cluster.wires.latency = world.between(100us, 5ms);
  cluster.etcd.latency = world.between(500us, 5ms);
  cluster.repair_after = world.between(0s, 6s);
  // So little that pieces move for the sake of balance.
  if (world.chance(30)) cluster.budget_bytes = 1500;
  const int hosts = 2 + world.below(3);
  for (int host = 0; host < hosts; ++host) cluster.add_host();
  await_order(cluster, "at the start");

  Clients clients(cluster, std::min(hosts, 1 + (1 + world.below(5)) / 2));
  Faults faults(cluster);
  clients.start(3);
  faults.strike_for(12s);
  clients.stop();
  await_order(cluster, "after the faults");
  if (world.problems().empty()) clients.demand_service();
  clients.check_history();
  if (world.problems().empty()) await_order(cluster, "at rest");
  if (world.problems().empty()) read_without_etcd(cluster);
  if (world.problems().empty()) delete_everything(cluster);
  return clients.successes();
}

std::pair<std::uint64_t, std::uint64_t> seeds_to_run() {
  const char* given = std::getenv("ROOST_SEEDS");  // NOLINT(concurrency-mt-unsafe): one thread
  const std::string seeds = given != nullptr ? given : "1-200";
  return {std::stoull(seeds), std::stoull(seeds.substr(seeds.find('-') + 1))};
}

BOOST_AUTO_TEST_SUITE(seeded)

BOOST_AUTO_TEST_CASE(a_cluster_keeps_its_promises_under_faults) {
  const auto [first, last] = seeds_to_run();
  std::uint64_t successes = 0;
  for (std::uint64_t seed = first; seed <= last; ++seed) {
    BOOST_TEST_CHECKPOINT("seed " << seed);
    World world(seed, first == last);
    successes += simulate(world);
    BOOST_TEST(world.problems().empty(), fmt::format("seed {}: {}", seed, world.problems()));
  }
  BOOST_TEST_MESSAGE(successes << " calls succeeded");
  // A cluster that refused everything would break no other promise.
  BOOST_TEST(successes >= 100 * (last - first));
}

BOOST_AUTO_TEST_CASE(a_seed_always_runs_the_same_way) {
  World one(7, false);
  World other(7, false);
  BOOST_TEST(simulate(one) == simulate(other));
  BOOST_TEST(one.random() == other.random());
}

BOOST_AUTO_TEST_CASE(the_checker_knows_a_stale_read_from_a_late_write) {
  const auto write = [](std::uint64_t began, std::uint64_t ended, std::int64_t value) {
    return Step{began, ended, {}, {}, Step::Did::write, {value}};
  };
  const auto read = [](std::uint64_t began, std::uint64_t ended, std::int64_t value) {
    return Step{began, ended, Step::Saw::this_cell, {value}};
  };
  const auto holds = [](const std::vector<Step>& steps) { return !first_unexplained(steps); };
  BOOST_TEST(holds({write(1, 2, 1), write(3, 6, 2), read(4, 5, 1), read(7, 8, 2)}));
  BOOST_TEST(holds({write(1, never, 1), write(2, 3, 2), read(4, 5, 2), read(6, 7, 1)}));
  BOOST_TEST(!holds({write(1, 2, 1), write(3, 4, 2), read(5, 6, 1)}));
  BOOST_TEST(!holds({write(1, never, 1), read(2, 3, 1), write(4, 5, 2), read(6, 7, 1)}));
  BOOST_TEST(!holds({read(1, 2, 1), write(3, never, 1)}));

  const auto ring_holds = [](std::uint64_t first_ended, const Numbers& seen) {
    const std::vector<RingStep> steps{
        {1, first_ended, false, {1}}, {3, 4, false, {2}}, {5, 6, true, seen}};
    return !first_unexplained(steps);
  };
  BOOST_TEST((ring_holds(2, {1, 2}) && ring_holds(never, {2}) && ring_holds(never, {2, 1})));
  for (const Numbers& seen : {Numbers{2}, {1}, {2, 1}, {1, 2, 2}, {1, 2, 3}}) {
    BOOST_TEST(!ring_holds(2, seen));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace roost::cluster::simulation
