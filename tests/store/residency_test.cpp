// Budgets, the moves of cached data, tuples and slices.
#include <random>

#include "device/gpu_memory.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {
namespace {

constexpr std::uint64_t mib = 1 << 20;

Client open_small(const std::string& device, std::uint64_t host_bytes = 64 * mib) {
  return roost::open(":memory:",
                     {.devices = {device}, .device_memory = 4 * mib, .host_memory = host_bytes});
}

/// One mebibyte, different for each `number`.
Tensor block(std::int64_t number) {
  return id_range(number << 32, mib / 8);
}

Strings on_host(const Client& db) {
  Strings names = db.list();
  std::erase_if(names, [&](const std::string& name) { return db.info(name).location != "host"; });
  return names;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(residency)

ON_EVERY_DEVICE(the_least_recently_used_moves_out_and_comes_back_on_use) {
  const Client db = open_small(device);
  db.put("pinned", block(9), {.place = Place::device});
  for (const int i : {0, 1, 2}) db.put(std::to_string(i), block(i));
  (void)db.get("0");
  db.put("3", block(3));
  BOOST_TEST(on_host(db) == Strings{"1"});
  BOOST_TEST(as_vector(db.get("1", {.rows = Slice{5, 6}})) == Ids{(1L << 32) + 5});
  BOOST_TEST(on_host(db) == Strings{"1"});
  BOOST_CHECK(same_bytes(db.get("1"), block(1)));
  BOOST_TEST(on_host(db) == Strings{"2"});
  const Stats stats = db.stats();
  BOOST_CHECK(stats.devices[0].evictions == 2 && stats.devices[0].promotions == 1);
  BOOST_TEST(stats.host_used_bytes == 4 * mib);
}

ON_EVERY_DEVICE(a_working_set_of_four_budgets_comes_back_intact) {
  const Client db = open_small(device);
  std::mt19937 random(1);
  std::map<std::string, Tensor> expected;
  for (std::int64_t step = 0; step < 150; ++step) {
    const std::string name = std::to_string(step < 24 ? step : random() % 24);
    if (step < 24 || random() % 4 == 0) {
      db.put(name,
             expected[name] = id_range(step << 32, 60'000 + static_cast<int>(random() % 80'000)));
    }
    BOOST_REQUIRE(same_bytes(db.get(name), expected[name]));
    BOOST_REQUIRE(db.stats().devices[0].reserved_bytes <= 4 * mib);
  }
  BOOST_TEST(db.stats().host_used_bytes > 16 * mib);
  for (const auto& [name, tensor] : expected) db.remove(name);
  BOOST_CHECK(db.stats().host_used_bytes == 0 && db.stats().devices[0].used_bytes == 0);
}

ON_EVERY_DEVICE(tables_and_searches_push_cached_data_out_and_nothing_is_dropped) {
  const Client db = open_small(device, 9 * mib);
  for (const int i : {0, 1, 2, 3}) db.put(std::to_string(i), block(i));
  const Table table = db.create_table("t", {64});
  table.upsert(id_range(0, 8000), make_vectors(Data::gaussian, 8000, 64, 1));
  (void)db.get("0");
  BOOST_TEST(table.search(make_vectors(Data::gaussian, 30, 64, 1), {.k = 1}).ids(29)[0] == 29);

  db.put("larger than the device", id_range(0, 5 * mib / 8));
  BOOST_TEST(db.info("larger than the device").location == "host");
  CHECK_FAILS(db.put("x", {1}), exhausted, "9437184 of its budget of 9437184");
  CHECK_FAILS(db.put("x", {1}, {.place = Place::host}), exhausted, "host");
  CHECK_FAILS(db.put("x", id_range(0, 2 * mib / 8), {.place = Place::device}), exhausted, device);
  for (const int i : {0, 1, 2, 3}) BOOST_CHECK(same_bytes(db.get(std::to_string(i)), block(i)));
}

BOOST_AUTO_TEST_CASE(device_data_goes_where_eviction_can_make_room) {
  const Client db =
      roost::open(":memory:", {.devices = {"cpu:0", "cpu:1"}, .device_memory = 4 * mib});
  db.put("cached", id_range(0, 4 * mib / 8), {.device = "cpu:0"});
  db.put("pinned", id_range(0, 3 * mib / 8), {.place = Place::device, .device = "cpu:1"});
  db.put("x", block(0), {.place = Place::device});
  BOOST_TEST(db.info("x").devices == Strings{"cpu:0"});
}

ON_EVERY_DEVICE(fields_of_a_tuple_are_written_together_and_move_alone) {
  const Client db = open_small(device);
  Tuple fields;
  for (int i = 0; i < 6; ++i) fields.push_back({std::to_string(i), block(i)});
  db.put_tuple("w", fields);
  BOOST_CHECK(same_bytes(db.get("w", {.field = "1"}), block(1)));
  const ObjectInfo info = db.info("w");
  Strings locations;
  for (const FieldInfo& field : info.fields) locations.push_back(field.location);
  BOOST_TEST(locations == (Strings{"host", device, "host", device, device, device}));
  BOOST_CHECK(info.location == "mixed" && info.bytes == 6 * mib);

  CHECK_FAILS(db.put_tuple("w", fields, {.place = Place::device}), exhausted, device);
  CHECK_FAILS(db.put_tuple("w", {{"a", Tensor{1}}, {"a", Tensor{2}}}), invalid, "twice");
  CHECK_FAILS(db.put_tuple("w", {{"", Tensor{1}}}), invalid, "field name is empty");
  CHECK_FAILS(db.put("w", {1}), conflict, "is a tuple, not a tensor");
  CHECK_FAILS(db.get("w", {.field = "9"}), not_found, R"(field "9")");
  CHECK_FAILS(db.get_tuple("w", {.rows = Slice{}}), invalid, "need a field");
  const Tuple whole = db.get_tuple("w");
  for (int i = 0; i < 6; ++i)
    BOOST_CHECK(same_bytes(std::get<Tensor>(whole.at(i).tensor), block(i)));
}

ON_EVERY_DEVICE(rows_are_those_of_a_python_slice) {
  const Client db = open_on(device);
  for (const Place place : {Place::device, Place::host}) {
    db.put("x", id_range(0, 7), {.place = place});
    const auto rows = [&](Slice slice) { return as_vector(db.get("x", {.rows = slice})); };
    BOOST_TEST(rows({2, 5}) == (Ids{2, 3, 4}));
    BOOST_TEST(rows({-2, 99}) == (Ids{5, 6}));
    BOOST_TEST(rows({{}, {}, 3}) == (Ids{0, 3, 6}));
    BOOST_TEST(rows({{}, {}, -2}) == (Ids{6, 4, 2, 0}));
    BOOST_TEST(rows({2, -99, -1}) == (Ids{2, 1, 0}));
    BOOST_TEST(rows({INT64_MAX, INT64_MIN, INT64_MIN}) == Ids{6});
    BOOST_TEST(rows({5, 2}).empty());
    CHECK_FAILS(rows({{}, {}, 0}), invalid, "step");

    db.put("x", id_range(0, 600'000).reshape({200'000, 3}), {.place = place});
    const Ids strided = rows({{}, {}, -7});
    BOOST_REQUIRE(strided.size() == std::size_t{28'572} * 3);
    for (std::int64_t i = 0; i < 28'572; ++i) BOOST_REQUIRE(strided[3 * i] == 599'997 - 21 * i);
  }
}

BOOST_AUTO_TEST_CASE(gpu_tensors_come_and_go_without_passing_the_host, *needs("cuda:0")) {
  const Client db = open_on("cuda:0");
  const GpuTensor given = to_gpu(block(1), 0);
  db.put_gpu("x", given);
  const GpuTensor taken = db.get_gpu("x", 0, {.rows = Slice{1, 3}});
  BOOST_CHECK(db.stats().devices[0].bytes_in == 0 && db.stats().devices[0].bytes_out == 0);
  CHECK_FAILS(db.put_gpu("y", {DType::int64, {1 << 30}, 0, given.data}), invalid,
              "not memory of cuda:0");
  CHECK_FAILS(db.put_gpu("y", {DType::int8, {1}, 0, std::make_shared<char>()}), invalid,
              "not memory");
  db.close();
  BOOST_TEST(as_vector(to_host(taken)) == as_vector(id_range((1L << 32) + 1, 2)));

  const Client cpu = open_on("cpu:0");
  cpu.put_gpu("x", given);
  BOOST_CHECK(same_bytes(to_host(clone(cpu.get_gpu("x", 0), 0)), block(1)));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
