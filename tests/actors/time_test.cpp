// Deadlines, waits and ttls.
#include <future>
#include <thread>

#include "tests/support/blockade.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {

using namespace std::chrono_literals;

BOOST_AUTO_TEST_SUITE(deadlines_and_ttls)

BOOST_AUTO_TEST_CASE(a_queued_request_times_out_and_is_never_run) {
  const Client db = open_on("deferred:0");
  const Table table = db.create_table("t", {1});
  const Client hasty = db.with_timeout(10ms);
  {
    const Blockade blockade(db, "t");
    const std::vector<float> borrowed{1};
    CHECK_FAILS(hasty.call(Upsert{"t", {1}, Tensor::view(borrowed.data(), {1})}), timeout,
                R"("t")");
    CHECK_FAILS(hasty.async(Put{"x", Tensor{1}}).get(), timeout, "deadline");
    int looks = 0;
    const Reply reply =
        db.endpoint().call(Info{"t"}, {.interrupted = [&] { return ++looks == 2; }});
    BOOST_CHECK(std::get<Error>(reply).kind() == ErrorKind::timeout && looks == 2);
  }
  BOOST_TEST(table.size() == 0);
  CHECK_FAILS(db.remove("x"), not_found, "x");
  CHECK_FAILS(db.with_timeout(-1s), invalid, "-1");
}

BOOST_AUTO_TEST_CASE(a_wait_ends_with_a_newer_version_its_deadline_or_the_node) {
  const Client db = open_on("cpu:0");
  CHECK_FAILS(db.wait("x", 0s), timeout, "not written in time");
  std::future<Version> any = db.async(Wait{"x"});
  const std::uint64_t first = db.put("x", {1});
  BOOST_TEST(any.get().version == first);
  BOOST_TEST(db.wait("x", 0s) == first);

  std::future<Version> newer = db.async(Wait{"x", first});
  CHECK_FAILS(db.wait("x", 5ms, first), timeout, "x");
  const std::uint64_t second = db.put("x", {2});
  BOOST_TEST(newer.get().version == second);
  CHECK_FAILS(db.call(Delete{"x", first}), conflict, "is at version");

  for (std::size_t i = 0; i < Limits::pending_waits; ++i) newer = db.async(Wait{"never"});
  CHECK_FAILS(db.wait("never", 1s), overloaded, "4096");
  db.close();
  CHECK_FAILS(newer.get(), unavailable, "closed");
}

BOOST_AUTO_TEST_CASE(an_object_goes_at_its_ttl_unless_it_was_replaced) {
  const Client db = open_on("cpu:0");
  db.put("kept", {1}, {.place = Place::device, .ttl_seconds = 0.01});
  db.put("kept", {2}, {.place = Place::device});
  db.put("brief", {1}, {.ttl_seconds = 0.02});
  db.put("long", {1}, {.place = Place::device, .ttl_seconds = 1000});
  // Nothing but its ttl frees the memory.
  const Deadline limit = deadline_after(30s);
  while (db.stats().host_used_bytes > 0 && Deadline::clock::now() < limit)
    std::this_thread::yield();
  BOOST_TEST(db.stats().host_used_bytes == 0U);
  BOOST_TEST(db.list() == (Strings{"kept", "long"}));
  CHECK_FAILS(db.get("brief"), not_found, "brief");
  BOOST_TEST(db.put("brief", {3}, {.if_version = 0}) > 0U);
  BOOST_TEST(db.info("long").ttl_seconds.value() > 900);
  BOOST_CHECK(!db.info("kept").ttl_seconds);
  for (const double ttl : {0.0, -1.0, 1e300})
    CHECK_FAILS(db.put("x", {1}, {.ttl_seconds = ttl}), invalid, "ttl");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
