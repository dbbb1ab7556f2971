// Tables through an embedded node: inputs that have broken other systems, and bad ones.
#include <cmath>
#include <limits>
#include <random>

#include "tests/support/devices.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {
namespace {

Tensor gaussian(std::int64_t rows, std::int64_t dim = 8, std::uint64_t seed = 1) {
  return make_vectors(Data::gaussian, rows, dim, seed);
}

Tensor with_element(Tensor tensor, std::size_t index, float value) {
  tensor.values<float>()[index] = value;
  return tensor;
}

std::uint64_t used_bytes(const Client& db) {
  return db.stats().devices[0].used_bytes;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(tables)

ON_EVERY_DEVICE(only_real_hits_are_returned) {
  const Table table = open_on(device).create_table("t", {8});
  for (const std::size_t expected : {0, 3}) {
    for (const std::int64_t queries : {0, 1, 19, 20, 500}) {
      const Hits hits = table.search(gaussian(queries), {.k = 5});
      BOOST_REQUIRE(std::ssize(hits) == queries);
      for (std::size_t q = 0; q < hits.size(); ++q) BOOST_REQUIRE(hits.ids(q).size() == expected);
      BOOST_TEST(table.distances(gaussian(queries)).matrix.size() == queries * expected);
    }
    table.upsert({-1, 4, 9}, gaussian(3));
  }
  BOOST_TEST(table.search(gaussian(1), {.k = 1}).ids(0)[0] == -1);
}

ON_EVERY_DEVICE(deleted_rows_never_appear_in_hits) {
  const Table table = open_on(device).create_table("t", {8});
  const Tensor all = gaussian(9);
  const float* rows = all.values<float>().data();
  table.upsert(id_range(1, 6), Tensor::view(rows, {6, 8}));
  BOOST_TEST(table.remove({2, 5, 5, 100}) == 2);
  table.upsert({7, 8, 9}, Tensor::view(rows + 48, {3, 8}));
  BOOST_TEST(table.size() == 7);
  const Hits hits = table.search(all, {.k = 9});
  for (std::int64_t id = 1; id <= 9; ++id) {
    BOOST_TEST(hits.ids(id - 1).size() == 7U);
    BOOST_TEST(std::ranges::count(hits.all_ids.values<std::int64_t>(), id) ==
               (id == 2 || id == 5 ? 0 : 9));
    if (id != 2 && id != 5)
      BOOST_CHECK(hits.ids(id - 1)[0] == id && hits.distances(id - 1)[0] == 0);
  }
}

ON_EVERY_DEVICE(of_a_repeated_id_the_last_wins) {
  const Table table = open_on(device).create_table("t", {1, Metric::l2, {{"tag", DType::string}}});
  BOOST_TEST(table.upsert({7, 7}, Tensor(Ids{1, 2}, {2, 1}), {{"tag", Strings{"a", "b"}}}) == 1);
  const Rows rows = table.get({7});
  BOOST_TEST(rows.vectors.values<float>()[0] == 2);
  BOOST_TEST(std::get<Strings>(rows["tag"].values) == Strings{"b"});
  BOOST_TEST(table.size() == 1);
}

ON_EVERY_DEVICE(a_million_ties_go_to_the_smallest_ids) {
  const Client db = open_on(device);
  Tensor ids = id_range(0, 1'000'000);
  std::shuffle(ids.values<std::int64_t>().begin(), ids.values<std::int64_t>().end(),
               std::mt19937(1));
  const Tensor vectors = make_vectors(Data::all_equal, 1'000'000, 4, 1);
  for (const std::int64_t shards : {1, 2}) {
    const Table table = db.create_table(std::to_string(shards), {.dim = 4, .shards = shards});
    table.upsert(ids, vectors);
    const Hits hits = table.search(make_vectors(Data::all_equal, 1, 4, 1));
    BOOST_TEST(as_vector(hits.all_ids) == as_vector(id_range(0, 10)));
    BOOST_TEST(as_vector<float>(hits.all_distances) == std::vector<float>(10));
  }
}

ON_EVERY_DEVICE(with_a_radius_k_may_be_as_large_as_one_likes) {
  const Table table = open_on(device).create_table("t", {1});
  table.upsert(id_range(0, 270'000), id_range(0, 270'000).reshape({270'000, 1}));
  const Tensor queries(Ids{0, -20'000, 20'000}, {3, 1});
  const Hits hits = table.search(queries, {.k = INT64_MAX, .radius = 10'000});
  BOOST_TEST(as_vector(hits.offsets) == (Ids{0, 10'001, 10'001, 30'002}));
  BOOST_CHECK(std::ranges::equal(hits.ids(0), as_vector(id_range(0, 10'001))));
  CHECK_FAILS(table.search({0}, {.k = INT64_MAX, .radius = 1e6}), exhausted,
              "more than 262144 hits");
  CHECK_FAILS(table.search({0}, {.k = INT64_MAX}), invalid, "limit is 262144");
}

ON_EVERY_DEVICE(a_table_that_grows_in_steps_fills_its_budget_and_can_still_be_emptied) {
  const std::uint64_t budget = 48 << 20;
  const Client db = roost::open(":memory:", {.devices = {device}, .device_memory = budget});
  const Table table = db.create_table("t", {512, Metric::l2, {{"seen", DType::int64}}});
  const Tensor vectors = gaussian(100, 512);
  const auto fill = [&] {
    for (std::int64_t first = 0;; first += 100) {
      table.upsert(id_range(first, 100), vectors, {{"seen", id_range(first, 100)}});
    }
  };
  CHECK_FAILS(fill(), exhausted, "kept for searches");
  BOOST_TEST(used_bytes(db) > budget / 10 * 9);
  BOOST_TEST(table.search(gaussian(10, 512), {.k = 1000}).all_ids.size() == 10'000U);
  BOOST_TEST(table.distances(gaussian(10, 512)).ids.size() == table.size());
  BOOST_TEST(table.remove_where(table["seen"] < 5000) == 5000);
}

ON_EVERY_DEVICE(an_empty_selection_means_no_rows) {
  const Table table = open_on(device).create_table("t", {8, Metric::l2, {{"seen", DType::int64}}});
  table.upsert({1, 2}, gaussian(2), {{"seen", Tensor{5, 6}}});
  BOOST_TEST(table.search(gaussian(1), {.ids = Tensor()}).all_ids.size() == 0U);
  const Hits none = table.search(gaussian(1), {.where = table["seen"] < 0, .columns = {"seen"}});
  BOOST_TEST(as_vector(std::get<Tensor>(none["seen"].values)).empty());
  BOOST_TEST(table.remove(Tensor()) == 0);
  BOOST_TEST(table.remove_where(table["seen"] > 6) == 0);
  BOOST_TEST(table.upsert(Tensor(), Tensor()) == 0);
  BOOST_TEST(table.get(Tensor()).vectors.shape() == (Shape{0, 8}));
  BOOST_TEST(table.size() == 2);
}

ON_EVERY_DEVICE(a_bad_write_names_its_cause_and_changes_nothing) {
  const Client db = open_on(device);
  for (const std::int64_t shards : {1, 3}) {
    const Table table = db.create_table("t", {8,
                                              Metric::cosine,
                                              {{"age", DType::uint8}, {"tag", DType::string}},
                                              DType::float16,
                                              shards});
    const Column age{"age", Tensor(Ids{1}, {})};
    const Column tag{"tag", Strings{"x"}};
    const Tensor ids = id_range(0, 100);
    table.upsert(id_range(0, 50), gaussian(50, 8, 2), {age, tag});
    const Rows before = table.get(id_range(0, 50));
    const std::uint64_t bytes_before = used_bytes(db);

    const auto upsert = [&](const Tensor& vectors) { table.upsert(ids, vectors, {age, tag}); };
    CHECK_FAILS(upsert(with_element(gaussian(100), 509, NAN)), invalid, "id 63 holds NaN");
    CHECK_FAILS(upsert(with_element(gaussian(100), 0, -INFINITY)), invalid, "id 0 holds infinity");
    CHECK_FAILS(upsert(with_element(gaussian(100), 799, 7e4F)), invalid,
                "id 99 has the value 70000");
    CHECK_FAILS(upsert(gaussian(99)), invalid, "length 100, but the vectors have 99");
    CHECK_FAILS(upsert(gaussian(100, 9)), invalid, "[100, 9]");
    CHECK_FAILS(table.upsert({3}, std::vector<float>(8, 1e-9F)), invalid, "id 3 is zero");
    CHECK_FAILS(table.upsert(ids, gaussian(100), {age}), invalid, R"(value for column "tag")");
    CHECK_FAILS(table.upsert({std::numeric_limits<std::int64_t>::min()}, gaussian(1), {age, tag}),
                invalid, "reserved");
    CHECK_FAILS(table.upsert(std::vector{~std::uint64_t{0}}, gaussian(1)), invalid, "ids[0]");
    CHECK_FAILS(table.update({1, 2}, {{"age", Tensor{9, 256}}}), invalid,
                "of id 2 has the value 256");
    CHECK_FAILS(table.update({1, 2}, {{"age", Tensor{9}}}), invalid,
                "length 1, but the ids have 2");
    CHECK_FAILS(table.update({1}, {{"age", Strings{"9"}}}), invalid, "given strings");
    CHECK_FAILS(table.update({1}, {{"tag", Strings{"\xff"}}}), invalid, "UTF-8");
    CHECK_FAILS(table.update({1}, {age, age}), invalid, "twice");
    CHECK_FAILS(table.update({1}, {{"Age", Tensor{9}}}), invalid, R"(are ["age", "tag"])");
    CHECK_FAILS(table.update({1, 2, 77}, {{"age", Tensor{9, 9, 9}}}), not_found, "id 77");
    CHECK_FAILS(db.call(DeleteRows{"t"}), invalid, "ids or a condition");

    const Rows after = table.get(id_range(0, 50));
    BOOST_CHECK(same_bytes(after.vectors, before.vectors));
    BOOST_TEST(as_vector<std::uint8_t>(std::get<Tensor>(after["age"].values)) ==
               std::vector<std::uint8_t>(50, 1));
    BOOST_TEST(table.size() == 50);
    BOOST_TEST(used_bytes(db) == bytes_before);
    db.remove("t");
  }
}

BOOST_AUTO_TEST_CASE(a_bad_read_or_definition_names_its_cause) {
  const Client db = open_on("cpu:0");
  const Table table = db.create_table("t", {8, Metric::cosine});
  table.upsert({1}, gaussian(1));
  CHECK_FAILS(table.search(with_element(gaussian(3), 17, NAN)), invalid, "query 2 holds NaN");
  CHECK_FAILS(table.distances(std::vector<float>(8)), invalid, "query 0 is zero");
  CHECK_FAILS(table.search(gaussian(2, 7)), invalid, R"("t": queries have shape [2, 7])");
  CHECK_FAILS(table.search(gaussian(1), {.k = 0}), invalid, "k is 0");
  CHECK_FAILS(table.search(gaussian(1), {.radius = NAN}), invalid, "radius");
  CHECK_FAILS(table.search(gaussian(1), {.columns = {"x"}}), invalid, R"(no column "x")");
  CHECK_FAILS(table.search(gaussian(1), {.ids = Tensor{1}.as(DType::boolean)}), invalid, "bool");
  CHECK_FAILS(table.get({1, 2}), not_found, "id 2");

  CHECK_FAILS(db.create_table("u", {0}), invalid, "dim is 0");
  CHECK_FAILS(db.create_table("u", {65'537}), invalid, "65536");
  CHECK_FAILS(db.create_table("u", {.dim = 4, .dtype = DType::int8}), invalid, "int8");
  CHECK_FAILS(db.create_table("u", {.dim = 4, .shards = 0}), invalid, "shards");
  CHECK_FAILS(db.create_table("u", {.dim = 4, .columns = {{"id"}}}), invalid, "reserved");
  CHECK_FAILS(db.create_table("u", {.dim = 4, .columns = {{"a"}, {"a"}}}), invalid, "twice");
  CHECK_FAILS(db.create_table("t", {8, Metric::cosine}), conflict, "exists");
  CHECK_FAILS(db.create_table("t", {8}, true), conflict, "metric=cosine");
  BOOST_TEST(db.create_table("t", {8, Metric::cosine}, true).size() == 1);
  BOOST_TEST(db.list() == Strings{"t"});
}

ON_EVERY_DEVICE(a_full_device_refuses_rows_and_still_answers) {
  const Client db = roost::open(":memory:", {.devices = {device}, .device_memory = 4 << 20});
  for (const std::int64_t shards : {1, 2}) {
    const Table table = db.create_table("t", {.dim = 64, .shards = shards});
    table.upsert(id_range(0, 8000), gaussian(8000, 64));
    const std::uint64_t bytes = used_bytes(db);
    CHECK_FAILS(table.upsert(id_range(7000, 6000), gaussian(6000, 64, 2)), exhausted, "4194304");
    BOOST_TEST(table.size() == 8000);
    // A shard that had room keeps its longer list of pages, but not the pages.
    BOOST_TEST(used_bytes(db) - bytes < 4096U);
    BOOST_TEST(as_vector(table.search(gaussian(300, 64), {.k = 1}).all_ids) ==
               as_vector(id_range(0, 300)));
    db.remove("t");
  }
}

ON_EVERY_DEVICE(rows_stay_on_the_device_in_little_more_than_their_own_bytes) {
  const Client db = open_on(device);
  const Table table = db.create_table("t", {512, Metric::l2, {{"seen", DType::int64}}});
  const Tensor vectors = gaussian(500, 512);
  for (std::int64_t first = 0; first < 30'000; first += 500) {
    table.upsert(id_range(first, 500), vectors, {{"seen", id_range(first, 500)}});
  }
  BOOST_TEST(used_bytes(db) <= 30'000U * (2048 * 13 / 10 + 8));

  const auto round = [&](std::int64_t step) {
    (void)table.search(gaussian(10, 512), {.where = table["seen"] >= 0});
    BOOST_REQUIRE(table.remove_where(table["seen"] < 10 * (step + 1)) == 10);
    const Tensor ids = id_range(30'000 + 10 * step, 10);
    table.upsert(ids, gaussian(10, 512), {{"seen", ids}});
  };
  round(0);
  const DeviceStats warm = db.stats().devices[0];
  for (std::int64_t step = 1; step <= 10; ++step) round(step);
  const DeviceStats later = db.stats().devices[0];
  BOOST_TEST(later.driver_allocations == warm.driver_allocations);
  BOOST_TEST(later.bytes_in - warm.bytes_in < 10 * 42'000U);
  BOOST_TEST(later.bytes_out - warm.bytes_out < 10 * 2000U);

  table.remove_where(table["seen"] >= 1000);
  BOOST_TEST(used_bytes(db) < later.used_bytes / 15);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
