// Runs that wait share a batch, and are answered as if alone.
#include <future>
#include <random>

#include "tests/support/blockade.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {
namespace {

using namespace std::chrono_literals;
using Floats = std::vector<float>;
using Futures = std::vector<std::future<Outputs>>;

/// Small integers, so that sums are exact in any order.
Tensor embeddings() {
  return id_range(0, 200).reshape({50, 4}).as(DType::float32);
}

GraphSpec ranker() {
  Graph g;
  const GraphValue ids = g.sparse_input("ids", DType::float32, {"n", 50});
  g.output("y", matmul(ids, embeddings()) + g.input("bias", DType::float32, {"n", 1}));
  return g;
}

Floats ranked(const Arguments& inputs) {
  const auto& ids = std::get<Sparse>(inputs[0].value);
  Floats y;
  for (const float bias : std::get<Tensor>(inputs[1].value).values<float>())
    y.insert(y.end(), 4, bias);
  const Ids indices = as_vector(ids.indices.as(DType::int64));
  for (std::size_t entry = 0; entry < ids.values.size(); ++entry) {
    for (std::int64_t c = 0; c < 4; ++c) {
      y.at(4 * indices[2 * entry] + c) +=
          ids.values.values<float>()[entry] * static_cast<float>(4 * indices[2 * entry + 1] + c);
    }
  }
  return y;
}

Arguments ranker_inputs(std::int64_t rows, const Ids& indices, DType type = DType::int64) {
  const std::int64_t entries = std::ssize(indices) / 2;
  return {{"ids", Sparse{Tensor(indices, {entries, 2}).as(type), Floats(entries, 2), {rows, 50}}},
          {"bias", id_range(entries, rows).reshape({rows, 1}).as(DType::float32)}};
}

/// The first starts alone, and the rest wait for it.
Futures run_at_once(const Client& db, const std::vector<Arguments>& requests) {
  (void)db.async(Run{"g", requests[0]}).wait();
  const Blockade blockade(db, "g");
  Futures futures;
  for (const Arguments& inputs : requests) futures.push_back(db.async(Run{"g", inputs}));
  return futures;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(run_batches)

ON_EVERY_DEVICE(a_gather_out_of_range_fails_alone) {
  const Client db = open_on(device);
  Graph g;
  g.output("y", g.op("Gather", {id_range(100, 10), g.input("i", DType::int64, {"n"})}));
  db.put_graph("g", g);
  for (const std::int64_t bad : {20, -1}) {
    std::vector<Arguments> requests;
    for (std::int64_t i = 0; i < 32; ++i)
      requests.push_back({{"i", Tensor{i == bad ? 10 : i % 10}}});
    Futures futures = run_at_once(db, requests);
    for (std::int64_t i = 0; i < 32; ++i) {
      if (i == bad) {
        CHECK_FAILS(futures[i].get(), invalid, "10");
      } else {
        BOOST_TEST(as_vector(futures[i].get()["y"]) == Ids{100 + i % 10});
      }
    }
  }
  const GraphStats stats = db.stats().graphs.at(0);
  BOOST_CHECK(stats.name == "g" && stats.requests == 66 && stats.largest_batch == 31);
  BOOST_TEST(stats.batch_sizes == (std::vector<std::uint64_t>{35, 0, 0, 0, 1}));
  BOOST_CHECK(stats.queue_seconds > 0 && stats.compute_seconds > 0);
}

ON_EVERY_DEVICE(empty_rows_and_a_row_out_of_range_shift_nobody) {
  const Client db = open_on(device);
  db.put_graph("g", ranker());
  const std::vector<Arguments> requests{
      ranker_inputs(2, {0, 1}), ranker_inputs(5, {2, 7, 0, 3, 2, 7}), ranker_inputs(2, {2, 9}),
      ranker_inputs(3, {}), ranker_inputs(2, {1, 49, 0, 0}, DType::int32)};
  Futures futures = run_at_once(db, requests);
  CHECK_FAILS(futures[2].get(), invalid, "[2, 9]");
  for (const int i : {0, 1, 3, 4}) {
    BOOST_TEST(as_vector<float>(futures[i].get()["y"]) == ranked(requests[i]));
  }
  BOOST_TEST(db.stats().graphs.at(0).largest_batch == 3U);
}

BOOST_AUTO_TEST_CASE(rows_that_affect_each_other_never_share_a_batch) {
  const Client db = open_on("cpu:0");
  Graph g;
  const GraphValue x = g.input("x", DType::int64, {"n"});
  g.output("y", x - g.op("ReduceMax", {x}));
  db.put_graph("g", g);
  Futures futures =
      run_at_once(db, {{{"x", Tensor{0, 1}}}, {{"x", Tensor{2, 4}}}, {{"x", Tensor{6, 9}}}});
  for (std::int64_t i = 0; i < 3; ++i)
    BOOST_TEST(as_vector(futures[i].get()["y"]) == (Ids{-i - 1, 0}));
  BOOST_TEST(db.stats().graphs.at(0).largest_batch == 1U);
}

BOOST_AUTO_TEST_CASE(padded_requests_share_a_batch_and_get_their_own_lengths_back) {
  const Client db = open_on("cpu:0");
  Graph g;
  const GraphValue x = g.input("x", DType::int64, {"n", "t"});
  g.output("twice", x * 2);
  g.output("sum", g.op("ReduceSum", {x, Ids{1}}));
  db.put_graph("g", g, {.settings = {.pad = {{"t", {4, 8}}}}});
  std::vector<Arguments> requests;
  for (const std::int64_t t : {3, 1, 5, 4, 0, 2, 9}) {
    requests.push_back({{"x", id_range(1, 2 * t).reshape({2, t})}});
  }
  Futures futures = run_at_once(db, requests);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const std::int64_t t = std::get<Tensor>(requests[i][0].value).shape()[1];
    const Outputs outputs = futures[i].get();
    BOOST_TEST(outputs["twice"].shape() == (Shape{2, t}));
    for (std::int64_t j = 0; j < 2 * t; ++j)
      BOOST_TEST(as_vector(outputs["twice"])[j] == 2 * j + 2);
    BOOST_TEST(as_vector(outputs["sum"]) == (Ids{t * (t + 1) / 2, t * (3 * t + 1) / 2}));
  }
  BOOST_TEST(db.stats().graphs.at(0).largest_batch == 4U);
}

BOOST_AUTO_TEST_CASE(a_delay_gathers_requests_but_holds_up_neither_a_lone_one_nor_a_close) {
  const Client db = open_on("cpu:0");
  const Arguments inputs = ranker_inputs(2, {0, 1});
  db.put_graph("brief", ranker(), {.settings = {.max_delay_seconds = 0.005}});
  BOOST_TEST(as_vector<float>(db.run("brief", inputs)["y"]) == ranked(inputs));
  db.put_graph("g", ranker(), {.settings = {.max_batch = 6, .max_delay_seconds = 60}});
  Futures futures(4);
  for (auto& future : futures) future = db.async(Run{"g", inputs});
  futures[2].wait();
  BOOST_TEST(db.stats().graphs.at(1).largest_batch == 3U);
  db.close();
  BOOST_CHECK(futures[3].wait_for(0s) == std::future_status::ready);
  BOOST_TEST(as_vector<float>(futures[3].get()["y"]) == ranked(inputs));
}

BOOST_AUTO_TEST_CASE(a_large_request_is_divided_and_copied_weights_go_with_their_graph) {
  const Client db = roost::open(":memory:", {.devices = {"cpu:0", "deferred:0"}});
  db.put_graph("g", ranker(), {.device = "cpu:0"});
  Ids indices;
  for (std::int64_t i = 0; i < 3000; ++i) indices.insert(indices.end(), {i * 7 % 1001, i % 50});
  const Arguments inputs = ranker_inputs(1001, indices);
  BOOST_TEST(as_vector<float>(db.run("g", inputs)["y"]) == ranked(inputs));
  const Stats stats = db.stats();
  BOOST_CHECK(stats.devices[0].bytes_out == 500 * 16 && stats.devices[1].bytes_out == 501 * 16);
  db.remove("g");
  for (const DeviceStats& device : db.stats().devices) BOOST_TEST(device.used_bytes == 0U);
}

BOOST_AUTO_TEST_CASE(each_of_many_ragged_empty_and_bad_requests_gets_the_reply_of_its_lone_run) {
  const Client db = roost::open(":memory:", {.devices = {"cpu:0", "cpu:1"}});
  db.put_graph("g", ranker());
  db.put_graph("lone", ranker(), {.settings = {.max_batch = 1}});
  const auto outcome = [](std::future<Outputs> future) -> std::variant<Floats, ErrorKind> {
    try {
      return as_vector<float>(future.get()["y"]);
    } catch (const Error& error) {
      return error.kind();
    }
  };
  const auto count_wrong = [&](unsigned seed) {
    std::mt19937 random(seed);
    int wrong = 0;
    for (int round = 0; round < 10; ++round) {
      std::vector<std::pair<Arguments, bool>> requests;
      Futures futures;
      for (int i = 0; i < 8; ++i) {
        const std::int64_t rows = random() % 5;
        Ids indices;
        for (auto left = rows == 0 ? 0 : random() % 12; left > 0; --left) {
          indices.insert(indices.end(),
                         {std::int64_t(random() % rows), std::int64_t(random() % 50)});
        }
        const auto fault = random() % 24;
        if (fault < 3)
          indices.insert(indices.end(), {Ids{rows, -1, 0}[fault], fault == 2 ? 50 : 0});
        Arguments inputs = ranker_inputs(rows, indices);
        if (fault == 3) inputs[1].value = id_range(0, rows + 2).reshape({rows + 2, 1});
        futures.push_back(db.async(Run{"g", inputs}));
        requests.emplace_back(std::move(inputs), fault <= 3);
      }
      for (std::size_t i = 0; i < requests.size(); ++i) {
        const auto& [inputs, is_bad] = requests[i];
        const auto got = outcome(std::move(futures[i]));
        const auto wanted = is_bad ? decltype(got)(ErrorKind::invalid) : ranked(inputs);
        wrong += got == wanted && got == outcome(db.async(Run{"lone", inputs})) ? 0 : 1;
      }
    }
    return wrong;
  };
  std::vector<std::future<int>> clients;
  for (unsigned seed = 0; seed < 16; ++seed) {
    clients.push_back(std::async(std::launch::async, count_wrong, seed));
  }
  for (auto& client : clients) BOOST_TEST(client.get() == 0);
  const Stats stats = db.stats();
  BOOST_CHECK(stats.graphs.at(0).requests == 1280 && stats.graphs.at(1).largest_batch == 1);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
