// Searches that queue up share a scan, and are answered as if alone.
#include <future>

#include "actors/work_queue.hpp"
#include "core/requests.hpp"
#include "tests/support/blockade.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {

BOOST_AUTO_TEST_SUITE(batching)

BOOST_AUTO_TEST_CASE(a_search_joins_a_batch_unless_it_would_pass_a_write_to_its_table) {
  const Condition recent = ColumnRef("seen") > 5;
  const std::vector<Request> requests{Search{"a"},
                                      Upsert{"b"},
                                      Search{"a", {}, {.k = 1000}},
                                      Search{"a", {}, {.k = 3, .radius = 1}},
                                      Search{"a", {}, {.where = recent}},
                                      Search{"a", {}, {.ids = Tensor{1}}},
                                      Search{"a", {}, {.where = recent}},
                                      Update{"a"},
                                      Search{"a"}};
  WorkQueue queue;
  std::vector<Ids> batches;
  std::map<std::string, SharedRecord> records{{"a", std::make_shared<Record>()},
                                              {"b", std::make_shared<Record>()}};
  for (std::int64_t i = 0; i < std::ssize(requests); ++i) {
    queue.push({{std::make_shared<Request>(requests[i]), records[name_in(requests[i])]}},
               [&, i](const Answer&) { batches.back().push_back(i); });
  }
  for (Batch batch = queue.pop(); !batch.calls.empty(); batch = queue.pop()) {
    batches.emplace_back();
    for (const Receiver& receiver : batch.receivers) receiver({});
  }
  BOOST_CHECK((batches == std::vector<Ids>{{0, 3}, {1}, {2}, {4, 6}, {5}, {7}, {8}}));
}

ON_EVERY_DEVICE(queued_searches_share_a_scan_and_a_bad_one_fails_alone) {
  const Client db = open_on(device);
  const Table table = db.create_table("t", {32, Metric::l2, {{"seen", DType::int64}}});
  table.upsert(id_range(0, 5000), make_vectors(Data::embeddings, 5000, 32, 1),
               {{"seen", id_range(0, 5000)}});
  std::vector<Search> searches;
  for (int i = 0; i < 30; ++i) {
    Search& search = searches.emplace_back(
        Search{"t", make_vectors(Data::embeddings, i % 4, i == 7 ? 31 : 32, 2 + i), {.k = 1 + i}});
    if (i % 3 == 0) search.options.radius = 3 + i / 10.0;
    if (i % 5 == 0) search.options.columns = {"seen"};
  }

  std::vector<std::future<Hits>> futures;
  std::uint64_t batches = 0;
  {
    const Blockade blockade(db, "t");
    batches = db.stats().batches;
    for (const Search& search : searches) futures.push_back(db.async(search));
  }
  for (const auto& future : futures) future.wait();
  // The first starts alone, as any request does that finds the device idle.
  BOOST_TEST(db.stats().batches - batches <= 3U);

  CHECK_FAILS(futures[7].get(), invalid, "[3, 31]");
  for (std::size_t i = 0; i < searches.size(); ++i) {
    if (i == 7) continue;
    const Hits shared = futures[i].get();
    const Hits alone = db.call(searches[i]);
    BOOST_CHECK(same_bytes(shared.offsets, alone.offsets));
    BOOST_CHECK(same_bytes(shared.all_ids, alone.all_ids));
    BOOST_CHECK(same_bytes(shared.all_distances, alone.all_distances));
    BOOST_TEST(shared.columns.size() == alone.columns.size());
  }
}

BOOST_AUTO_TEST_CASE(a_full_queue_answers_overloaded_and_recovers) {
  const Client db = open_on("cpu:0");
  const Table table = db.create_table("t", {4});
  std::future<ObjectInfo> last;
  {
    const Blockade blockade(db, "t");
    for (std::size_t i = 1; i < Limits::pending_requests; ++i) last = db.async(Info{"t"});
    CHECK_FAILS(table.size(), overloaded, "16384");
  }
  BOOST_TEST(last.get().name == "t");
  BOOST_TEST(table.size() == 0);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
