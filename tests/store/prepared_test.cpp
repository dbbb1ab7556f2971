// Writes that are prepared behind others, in interleavings that only a busy node produces.
#include <deque>
#include <random>
#include <set>

#include "device/open_devices.hpp"
#include "store/table_shard.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {

BOOST_AUTO_TEST_SUITE(prepared)

ON_EVERY_DEVICE(a_commit_never_needs_more_memory_than_was_reserved) {
  const auto opened = std::move(open_devices({device})[0]);
  const Device::Scope scope(*opened);
  TableShard shard(*opened, {.dim = 1}, 1, 0);
  std::mt19937 random(1);
  std::deque<std::pair<bool, Ids>> waiting;
  std::set<std::int64_t> model;
  for (int step = 0; step < 1500; ++step) {
    if (waiting.size() <= random() % 5) {
      const Tensor ids = id_range(300 * static_cast<std::int64_t>(random() % 4), 300);
      const bool is_delete = random() % 2 == 0;
      is_delete ? shard.prepare(DeleteRows{"t", {.ids = ids}})
                : shard.prepare(Upsert{"t", ids, ids.reshape({300, 1})});
      waiting.emplace_back(is_delete, as_vector(ids));
      continue;
    }
    const auto [is_delete, ids] = waiting.front();
    waiting.pop_front();
    if (random() % 8 == 0) {
      shard.abort();
      continue;
    }
    const std::size_t reserved = shard.bytes();
    shard.commit();
    BOOST_REQUIRE(shard.bytes() <= reserved);
    for (const std::int64_t id : ids) is_delete ? void(model.erase(id)) : void(model.insert(id));
    const Ids live(model.begin(), model.end());
    BOOST_REQUIRE(shard.rows() == live.size());
    BOOST_REQUIRE(as_vector(shard.get({"t", live}).vectors.as(DType::int64)) == live);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
