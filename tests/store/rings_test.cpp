// A ring keeps every acknowledged append, and no part of another, whatever the disk does.
#include "roost/roost.hpp"
#include "tests/store/faulty_disk.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {
namespace {

using Fault = FaultyDisk::Fault;

constexpr std::int64_t capacity = 1000;
constexpr std::int64_t batch = 300;
const RingSpec spec{.capacity = capacity, .dtype = DType::int64};

/// Appends the numbers from `end` on until that fails, and returns where they end then.
std::int64_t append_until_failure(const Ring& ring, std::int64_t end) {
  for (;; end += batch) {
    try {
      ring.append(id_range(end, batch));
    } catch (const Error& error) {
      BOOST_CHECK(error.kind() == ErrorKind::unavailable);
      return end;
    }
  }
}

bool ends_at(const Ring& ring, std::int64_t end) {
  const std::int64_t count = std::min(end, capacity);
  return as_vector(ring.read()) == as_vector(id_range(end - count, count));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(rings, Folder)

BOOST_AUTO_TEST_CASE(a_power_cut_keeps_whole_appends) {
  for (int seed = 0; seed < 8; ++seed) {
    const std::string folder = *this / std::to_string(seed);
    FaultyDisk disk;
    const Client db = disk.open(folder);
    const Ring ring = db.create_ring("r", spec);
    std::atomic<int> syncs_left = seed;
    disk.before_sync([&] {
      if (syncs_left-- == 0) disk.cut_power();
    });
    const std::int64_t end = append_until_failure(ring, 0);
    db.close();
    disk.lose_unsynced(seed);
    const Ring restored = open(folder, {.devices = {"cpu:0"}}).ring("r");
    BOOST_TEST((ends_at(restored, end) || ends_at(restored, end + batch)), "seed " << seed);
  }
}

BOOST_AUTO_TEST_CASE(appends_go_on_after_a_full_disk) {
  FaultyDisk disk;
  const Client db = disk.open(*this / "data");
  const Ring ring = db.create_ring("r", spec);
  disk.inject(Fault::full, 6);
  const std::int64_t end = append_until_failure(ring, 0);
  BOOST_TEST(ends_at(ring, end));
  disk.inject(Fault::none);
  ring.append(id_range(end, 7));
  db.close();
  BOOST_TEST(ends_at(open(*this / "data", {.devices = {"cpu:0"}}).ring("r"), end + 7));
}

BOOST_AUTO_TEST_CASE(a_stream_fills_a_ring_and_closes_with_its_scope) {
  const Client db = open(":memory:", {.devices = {"deferred:0"}});
  const Ring ring = db.create_ring("r", {.capacity = 4, .dtype = DType::int64});
  Graph graph;
  const GraphValue x = graph.input("x", DType::int64, {"t"});
  graph.output("y", graph.op("Pad", {x, Tensor{0, 1}}));
  std::uint64_t id = 0;
  {
    Stream stream = db.open_stream(GraphSpec(graph), 0);
    id = stream.id();
    ring.append(stream.push({{"x", Tensor{1, 2, 3}}})["y"]);
    Stream moved = std::move(stream);
    ring.append(moved.push({{"x", Tensor{4}}})["y"]);
    ring.append(moved.flush()["y"]);
  }
  CHECK_FAILS(db.call(PushStream{id, 3}), not_found, "closed");
  BOOST_TEST(ring.size() == 4);
  BOOST_TEST(as_vector(ring.read(3)) == (Ids{3, 4, 0}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
