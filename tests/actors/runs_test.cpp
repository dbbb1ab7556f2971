// Runs beside writes: what they see, what they keep alive, and what they persist.
#include <future>

#include "tests/support/blockade.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t width = 1000;

Tensor filled(std::int64_t value) {
  return Ids(width, value);
}

/// `x + step + key + key`, where the step is a weight.
GraphSpec adding(std::int64_t step) {
  Graph g;
  g.output("y", g.input("x", DType::int64) + filled(step) + g.key("key") + g.key("key"));
  return g;
}

std::uint64_t used_bytes(const Client& db) {
  const Stats stats = db.stats();
  std::uint64_t bytes = stats.host_used_bytes;
  for (const DeviceStats& device : stats.devices) bytes += device.used_bytes;
  return bytes;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(runs)

BOOST_AUTO_TEST_CASE(each_reply_comes_from_one_version_while_graph_and_key_are_replaced) {
  const Client db = roost::open(":memory:", {.devices = {"cpu:0", "deferred:0"}});
  db.put("key", filled(0), {.device = "deferred:0"});
  db.put_graph("g", adding(1), {.device = "cpu:0"});
  std::atomic<bool> is_done = false;
  const auto count_mixed = [&] {
    int mixed = 0;
    do {
      const Ids y = as_vector(db.run("g", {{"x", filled(0)}})["y"]);
      mixed += y == Ids(width, y[0]) && (y[0] % 20 == 1 || y[0] % 20 == 2) ? 0 : 1;
    } while (!is_done);
    return mixed;
  };
  std::vector<std::future<int>> readers(3);
  for (auto& reader : readers) reader = std::async(std::launch::async, count_mixed);
  for (std::int64_t round = 0; round < 60; ++round) {
    db.put_graph("g", adding(1 + round % 2), {.warm = {{{{"x", filled(0)}}}}});
    db.put("key", filled(10 * round));
  }
  is_done = true;
  for (auto& reader : readers) BOOST_TEST(reader.get() == 0);
  db.remove("g");
  db.remove("key");
  BOOST_TEST(used_bytes(db) == 0U);
  BOOST_TEST(db.stats().plans == 0U);
}

ON_EVERY_DEVICE(a_run_keeps_what_is_deleted_under_it_and_frees_that_before_its_reply) {
  const Client db = open_on(device);
  db.put("key", filled(10));
  db.put_graph("g", adding(1));
  db.put("gate", Tensor());
  std::future<Outputs> run;
  {
    const Blockade blockade(db, "gate");
    run = db.async(Run{"g", {{"x", filled(100)}}});
    db.remove("key");
    db.remove("g");
  }
  BOOST_TEST(run.get()["y"].values<std::int64_t>()[0] == 121);
  BOOST_TEST(used_bytes(db) == 0U);
}

BOOST_AUTO_TEST_CASE(requests_of_one_source_take_effect_in_order) {
  const Client db = open_on("deferred:0");
  db.put("gate", Tensor());
  const RunOptions to_key{.persist = {{"y", "key"}}};
  std::vector<std::future<Outputs>> runs;
  std::future<Fetched> seen;
  {
    const Blockade blockade(db, "gate");
    (void)db.async(PutGraph{"g", adding(1)});
    (void)db.async(Put{"key", filled(1)});
    runs.push_back(db.async(Run{"g", {{"x", filled(0)}}, to_key}));
    runs.push_back(db.async(Run{"g", {{"x", filled(0)}}, to_key}));
    seen = db.async(Get{"key"});
    runs.push_back(db.async(Run{"g", {{"x", filled(0)}}}));
    (void)db.async(Put{"key", filled(-1)});
  }
  BOOST_TEST(runs[0].get().persisted.at(0).version < runs[1].get().persisted.at(0).version);
  BOOST_CHECK(same_bytes(std::get<Tensor>(seen.get().value), filled(7)));
  BOOST_CHECK(same_bytes(runs[2].get()["y"], filled(15)));
  BOOST_CHECK(same_bytes(db.get("key"), filled(-1)));
}

BOOST_AUTO_TEST_CASE(a_run_that_reads_a_table_twice_sees_one_state_of_it) {
  const Client db = roost::open(":memory:", {.devices = {"cpu:0", "cpu:1"}});
  const Table table = db.create_table("t", {.dim = 1, .metric = Metric::dot});
  table.upsert({0}, std::vector<float>{1});
  const std::string other = db.info("t").devices[0] == "cpu:0" ? "cpu:1" : "cpu:0";
  db.put("zero", Tensor(std::vector<float>(1000), {1, 1000}), {.device = other});
  // The second search waits for work on another device.
  Graph g;
  const GraphValue first = g.search("t", g.input("x", DType::float32), 1).second;
  const GraphValue one = g.op("ReduceMax", {first * g.key("zero")}) + 1;
  g.output("change", g.search("t", one, 1).second - first);
  db.put_graph("g", g);

  std::atomic<bool> is_done = false;
  auto writer = std::async(std::launch::async, [&] {
    for (int value = 2; !is_done; ++value) {
      table.upsert({0}, std::vector{static_cast<float>(value)});
    }
  });
  for (int round = 0; round < 200; ++round) {
    const Outputs outputs = db.run("g", {{"x", Tensor(std::vector<float>{1}, {1, 1})}});
    BOOST_TEST(outputs["change"].values<float>()[0] == 0);
  }
  is_done = true;
  writer.get();
}

ON_EVERY_DEVICE(outputs_are_persisted_together_where_they_lie_or_not_at_all) {
  const Client db = roost::open(":memory:", {.devices = {device}, .host_memory = 12 * width});
  Graph g;
  const GraphValue x = g.input("x", DType::int64);
  g.output("a", x + 1);
  g.output("b", x * 2);
  const auto run = [&](std::vector<Persist> persist, Place place) {
    return db.run(g, {{"x", filled(5)}}, {.persist = std::move(persist), .place = place});
  };
  db.create_table("table", {1});
  const std::uint64_t before = used_bytes(db);
  CHECK_FAILS(run({{"a", "a"}, {"b", "table"}}, Place::device), conflict, "is a table");
  CHECK_FAILS(run({{"a", "a"}, {"b", "a"}}, Place::device), invalid, "two outputs");
  CHECK_FAILS(run({{"a", "a"}, {"c", "c"}}, Place::device), invalid, R"("c")");
  CHECK_FAILS(run({{"a", "a"}, {"b", "b"}}, Place::cached), exhausted, "host");
  BOOST_TEST(db.list() == Strings{"table"});
  BOOST_TEST(used_bytes(db) == before);

  std::future<Version> waited = db.async(Wait{"b"});
  const std::uint64_t bytes_out = db.stats().devices[0].bytes_out;
  const Outputs outputs = run({{"a", "a"}, {"b", "b"}}, Place::device);
  BOOST_TEST(db.stats().devices[0].bytes_out == bytes_out);
  BOOST_CHECK(outputs.values.empty() && outputs.persisted.at(1).version == waited.get().version);
  BOOST_CHECK(same_bytes(run({{"a", "a"}}, Place::host)["b"], filled(10)));
  BOOST_TEST(db.info("a").location == "host");
  BOOST_CHECK(same_bytes(db.get("a"), filled(6)) && same_bytes(db.get("b"), filled(10)));
}

BOOST_AUTO_TEST_CASE(memory_levels_off_over_failed_loads_and_over_loads_runs_and_deletes) {
  const Client db = open_on("cpu:0");
  db.put("key", filled(0));
  const std::uint64_t version = db.put_graph("g", adding(1));
  const std::uint64_t before = used_bytes(db);
  Graph large;
  const GraphValue rows = large.op(
      "Gather", {make_vectors(Data::gaussian, 4000, 64, 1), large.input("i", DType::int64, {"n"})});
  large.output("y", matmul(rows, make_vectors(Data::gaussian, 64, 64, 2)));
  const GraphSpec spec = large;
  for (int round = 0; round < 200; ++round) {
    CHECK_FAILS(db.put_graph("g", spec, {.warm = {{{{"i", Tensor{4000}}}}}}), invalid, "warm[0]");
    db.put_graph("large", spec);
    BOOST_TEST(db.run("large", {{"i", Tensor{3999}}})["y"].size() == 64U);
    db.remove("large");
    BOOST_REQUIRE(used_bytes(db) == before && db.stats().plans == 0);
  }
  BOOST_TEST(db.stats().devices[0].driver_allocations == 1U);
  BOOST_TEST(db.info("g").version == version);
  BOOST_CHECK(same_bytes(db.run("g", {{"x", filled(1)}})["y"], filled(2)));
}

BOOST_AUTO_TEST_CASE(runs_time_out_while_they_wait_and_a_greater_priority_goes_first) {
  const Client db = open_on("cpu:0");
  db.put("key", filled(0));
  db.put_graph("g", adding(1), {.warm = {{{{"x", filled(0)}}}}});
  std::vector<std::future<Outputs>> runs;
  {
    const Blockade blockade(db, "key");
    const Ids borrowed(width);
    const Arguments inputs{{"x", Tensor::view(borrowed.data(), {width})}};
    // The first waits in the device's own queue, and the second for the first.
    for (int i = 0; i < 2; ++i) {
      CHECK_FAILS(db.with_timeout(10ms).run("g", inputs, {.persist = {{"y", "late"}}}), timeout,
                  R"("g")");
    }
    for (const std::int64_t priority : {0, -1, 2, 1}) {
      const RunOptions options{.persist = {{"y", std::to_string(priority)}}, .priority = priority};
      runs.push_back(db.async(Run{"g", {{"x", filled(0)}}, options}));
    }
  }
  Ids versions;
  for (auto& run : runs) versions.push_back(run.get().persisted.at(0).version);
  BOOST_CHECK(versions[2] < versions[3] && versions[3] < versions[0] && versions[0] < versions[1]);
  CHECK_FAILS(db.get("late"), not_found, "late");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
