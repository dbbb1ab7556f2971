// Tensors through an embedded node.
#include <random>

#include "tests/support/devices.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {

BOOST_AUTO_TEST_SUITE(tensors)

ON_EVERY_DEVICE(every_type_shape_and_place_comes_back_unchanged) {
  const Client db = open_on(device);
  std::mt19937 random(1);
  for (int type = 0; type < static_cast<int>(DType::string); ++type) {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{2, 0}, Shape{3, 5, 7}}) {
      const auto place = static_cast<Place>(random() % 3);
      Tensor tensor(static_cast<DType>(type), shape);
      std::generate_n(tensor.data(), tensor.bytes(), [&] { return std::byte(random()); });
      const std::uint64_t version = db.put("x", tensor, {.place = place});
      BOOST_CHECK(same_bytes(db.get("x"), tensor));
      const ObjectInfo info = db.info("x");
      BOOST_CHECK(info.shape == shape && info.dtype == tensor.dtype() && info.place == place);
      BOOST_CHECK(info.version == version && info.devices == Strings{device} && !info.table);
    }
  }
}

ON_EVERY_DEVICE(neither_side_can_change_the_others_copy) {
  const Client db = open_on(device);
  for (const Place place : {Place::device, Place::host}) {
    Tensor tensor{1, 2, 3};
    db.put("x", tensor, {.place = place});
    tensor.values<std::int64_t>()[0] = 9;
    db.get("x").values<std::int64_t>()[1] = 9;
    BOOST_TEST(as_vector(db.get("x")) == (Ids{1, 2, 3}));
  }
}

ON_EVERY_DEVICE(stats_follow_memory_and_traffic) {
  const Client db = open_on(device);
  db.put("host", Tensor(DType::uint8, {4096}), {.place = Place::host});
  BOOST_TEST(db.stats().devices[0].used_bytes == 0U);
  db.put("x", make_vectors(Data::grid, 32, 32, 1));
  (void)db.get("x");
  const DeviceStats held = db.stats().devices[0];
  BOOST_CHECK(held.used_bytes == 4096 && held.bytes_in == 4096 && held.bytes_out == 4096);
  db.remove("x");
  const Stats stats = db.stats();
  BOOST_CHECK(stats.devices[0].used_bytes == 0 && stats.requests == 7 && stats.batches == 4);
}

ON_EVERY_DEVICE(a_put_that_does_not_fit_keeps_the_old_value) {
  const Client db = roost::open(":memory:", {.devices = {device}, .device_memory = 1 << 20});
  const std::uint64_t version = db.put("x", {1, 2});
  CHECK_FAILS(db.put("x", Tensor(DType::uint8, {2 << 20}), {.place = Place::device}), exhausted,
              "1048576");
  BOOST_TEST(as_vector(db.get("x")) == (Ids{1, 2}));
  BOOST_TEST(db.info("x").version == version);
}

BOOST_AUTO_TEST_CASE(names_are_listed_by_prefix_and_hold_one_kind) {
  const Client db = open_on("cpu:0");
  for (const char* name : {"b/2", "a", "b/1", "c"}) db.put(name, {1});
  const Table table = db.create_table("b/table", {4});
  BOOST_TEST(db.list("b/") == (Strings{"b/1", "b/2", "b/table"}));
  CHECK_FAILS(db.put("b/table", {1}), conflict, "is a table");
  CHECK_FAILS(db.get("b/table"), conflict, "is a table");
  CHECK_FAILS(db.create_table("a", {4}, true), conflict, "is a tensor");
  CHECK_FAILS(db.table("a"), conflict, "is a tensor");
  CHECK_FAILS(db.put("", {1}), invalid, "empty");
  CHECK_FAILS(db.put("d", {1}, {.device = "cpu:5"}), invalid, "it has cpu:0");
  db.remove("b/table");
  CHECK_FAILS(table.size(), not_found, "b/table");
  CHECK_FAILS(db.remove("b/table"), not_found, "b/table");
  BOOST_TEST(db.list() == (Strings{"a", "b/1", "b/2", "c"}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
