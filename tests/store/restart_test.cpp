// What a data folder and a backup hold when a node starts on them.
#include <fstream>
#include <thread>

#include "store/backup_file.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {
namespace {

namespace fs = std::filesystem;

const Tensor large = make_vectors(Data::gaussian, 3000, 200, 1);

/// Some of everything, after overwrites, updates and deletes.
void fill(const Client& db, bool durable) {
  db.put("large", {1}, {.durable = durable});
  db.put("large", large, {.place = Place::device, .durable = durable});
  db.put("empty", Tensor(DType::bfloat16, {2, 0}),
         {.place = Place::host, .ttl_seconds = 3600, .durable = durable});
  db.put_tuple("tuple", {{"é", Tensor(Ids{7}, {})}, {"b", large}}, {.durable = durable});
  db.put("gone", {1}, {.durable = durable});
  db.remove("gone");
  db.create_table("t", {.dim = 3, .durable = durable}).upsert({-5}, {1, 2, 3});
  db.remove("t");
  db.create_table("bare", {.dim = 3, .durable = durable});
  const Table table =
      db.create_table("t", {200,
                            Metric::cosine,
                            {{"tag", DType::string}, {"age", DType::uint8}, {"w", DType::float32}},
                            DType::float16,
                            3,
                            durable});
  table.upsert(id_range(-1000, 3000), large,
               {{"w", id_range(0, 3000)}, {"tag", Strings{"old"}}, {"age", Tensor(Ids{1}, {})}});
  table.update({5, 6}, {{"tag", Strings{"", "new"}}});
  table.upsert({7, 8}, make_vectors(Data::grid, 2, 200, 2), {{"age", Tensor{2, 3}}});
  table.upsert({9}, make_vectors(Data::grid, 1, 200, 3));
  table.remove_where(table["w"] < 100);
  table.remove({10, 11, 99'999});
}

/// All that a node holds, in a form to compare.
std::vector<Tensor> contents(const Client& db) {
  std::vector<Tensor> all;
  const auto add_text = [&](const std::string& text) {
    all.emplace_back(std::vector<std::int8_t>(text.begin(), text.end()));
  };
  for (const std::string& name : db.list()) {
    const ObjectInfo info = db.info(name);
    add_text(name + std::string(to_string(info.place)) + (info.ttl_seconds ? "ttl" : ""));
    all.emplace_back(std::vector{info.version});
    if (!info.table) {
      for (const AnyTensor& field : tensors_of(db.call(Get{name}).value))
        all.push_back(on_host(field));
      continue;
    }
    const Table table = db.table(name);
    const Rows rows = table.get(table.distances(Tensor()).ids);
    const Hits hits = table.search(make_vectors(Data::gaussian, 3, info.table->dim, 4));
    all.insert(all.end(), {rows.ids, rows.vectors, hits.all_ids, hits.all_distances});
    for (const Column& column : rows.columns) {
      if (const auto* numbers = std::get_if<Tensor>(&column.values)) all.push_back(*numbers);
      if (const auto* texts = std::get_if<Strings>(&column.values))
        std::ranges::for_each(*texts, add_text);
    }
  }
  return all;
}

bool holds(const Client& db, const std::vector<Tensor>& expected) {
  return std::ranges::equal(contents(db), expected, same_bytes);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(restart)

ON_EVERY_DEVICE(a_folder_and_its_backup_hold_what_the_node_did) {
  const Folder folder;
  Client db = roost::open(folder / "data", {.devices = {device}});
  fill(db, true);
  const std::vector<Tensor> expected = contents(db);
  db.backup(folder / "copy");
  db.close();
  for (const std::string name : {"data", "copy", "copy"}) {
    db = roost::open(folder / name, {.devices = {device}});
    BOOST_TEST(holds(db, expected), name);
    BOOST_CHECK(db.info("large").location == "device" && db.info("empty").location == "host");
    BOOST_CHECK(fs::status(folder / name).permissions() == fs::perms::owner_all);
    db.close();
  }
}

BOOST_FIXTURE_TEST_CASE(what_is_not_durable_is_in_a_backup_but_not_in_the_folder, Folder) {
  for (const std::string& data : {std::string(":memory:"), *this / "data"}) {
    const Client db = roost::open(data, {.devices = {"deferred:0"}});
    db.put("large", {9});
    fill(db, false);
    const std::string copy = *this / std::to_string(data.size());
    db.backup(copy);
    BOOST_TEST(holds(roost::open(copy, {.devices = {"cpu:0"}}), contents(db)));
    CHECK_FAILS(db.backup(copy), conflict, "new or empty");
  }
  BOOST_TEST(roost::open(*this / "data").list().empty());
}

BOOST_FIXTURE_TEST_CASE(a_backup_is_of_the_moment_when_it_began, Folder) {
  const Client db = roost::open(*this / "data");
  fill(db, true);
  const std::vector<Tensor> expected = contents(db);
  int pieces = 0;
  db.backup(*this / "copy", [&](std::uint64_t) {
    db.table("t").remove({1000 + pieces});
    db.put("large", {++pieces});
  });
  BOOST_TEST(pieces > 2);
  BOOST_TEST(holds(roost::open(*this / "copy"), expected));

  CHECK_FAILS(db.backup(*this / "stopped", [](auto) { throw Error(ErrorKind::timeout, "stop"); }),
              timeout, "stop");
  BOOST_TEST(!fs::exists(*this / "stopped"));
  CHECK_FAILS(db.call(ReadBackup{12345}), not_found, "12345");
  for (std::size_t open = 0; open < Limits::open_backups; ++open) db.call(ReadBackup{});
  CHECK_FAILS(db.call(ReadBackup{}), overloaded, "backups are open");
}

BOOST_FIXTURE_TEST_CASE(data_returns_to_its_device_or_is_spread_over_new_ones, Folder) {
  const auto open_with = [&](const Strings& devices) {
    return roost::open(*this / "data", {.devices = devices});
  };
  const auto devices_of = [](const Client& db) {
    Strings devices;
    for (const std::string& name : db.list())
      std::ranges::copy(db.info(name).devices, std::back_inserter(devices));
    return devices;
  };
  Client db = open_with({"cpu:0"});
  fill(db, true);
  const std::vector<Tensor> expected = contents(db);
  db.close();

  db = open_with({"cpu:0", "cpu:1"});
  BOOST_TEST(holds(db, expected));
  for (const DeviceStats& device : db.stats().devices)
    BOOST_TEST(device.used_bytes > large.bytes());
  db.put("w", {1}, {.device = "cpu:1"});
  const Strings placed = devices_of(db);
  db.close();
  db = open_with({"cpu:1", "cpu:0"});
  BOOST_TEST(devices_of(db) == placed);
  db.remove("w");
  db.close();

  CHECK_FAILS(roost::open(*this / "data", {.device_memory = 1 << 20}), exhausted, "1048576");
  BOOST_TEST(holds(open_with({"cpu:7"}), expected));
}

BOOST_FIXTURE_TEST_CASE(a_node_that_was_full_starts_again_and_can_search, Folder) {
  const OpenOptions options{.devices = {"cpu:0"}, .device_memory = 40 << 20};
  Client db = roost::open(*this / "data", options);
  db.create_table("t", {200}).upsert(id_range(0, 3000), large);
  const auto fill_up = [&] {
    for (std::int64_t i = 1; i < 6; ++i) db.table("t").upsert(id_range(3000 * i, 3000), large);
    for (int i = 0;; ++i) db.put(std::to_string(i), id_range(0, 30'000), {.place = Place::device});
  };
  CHECK_FAILS(fill_up(), exhausted, "kept for searches");
  const Strings names = db.list();
  for (int start = 0; start < 2; ++start) {
    BOOST_TEST(db.list() == names);
    BOOST_TEST(db.table("t").search(make_vectors(Data::gaussian, 1, 200, 1)).ids(0)[0] == 0);
    db.close();
    db = roost::open(*this / "data", options);
  }
}

BOOST_FIXTURE_TEST_CASE(deleting_gives_disk_space_back, Folder) {
  const auto folder_bytes = [&] {
    std::uintmax_t bytes = 0;
    for (const auto& entry : fs::directory_iterator(*this / "data/db")) {
      std::error_code gone;
      const std::uintmax_t size = entry.file_size(gone);
      bytes += gone ? 0 : size;
    }
    return bytes;
  };
  const Client db = roost::open(*this / "data");
  for (int i = 0; i < 2; ++i) db.put(std::to_string(i), id_range(0, 5'000'000));
  BOOST_TEST(folder_bytes() > 80'000'000U);
  for (int i = 0; i < 2; ++i) db.remove(std::to_string(i));
  const Deadline limit = deadline_after(Seconds(60));
  while (folder_bytes() > 1'000'000 && Deadline::clock::now() < limit) std::this_thread::yield();
  BOOST_TEST(folder_bytes() < 1'000'000U);
}

BOOST_FIXTURE_TEST_CASE(versions_rise_and_ttls_run_across_a_restart, Folder) {
  Client db = roost::open(*this / "data");
  db.put("brief", {1}, {.ttl_seconds = 1e-3});
  const std::uint64_t version = db.put("x", {1}, {.durable = false});
  db.close();
  db = roost::open(*this / "data");
  BOOST_TEST(db.list().empty());
  BOOST_TEST(db.put("x", {2}) > version);
}

BOOST_FIXTURE_TEST_CASE(a_folder_that_is_in_use_newer_or_foreign_is_refused, Folder) {
  const Client db = roost::open(*this / "data");
  CHECK_FAILS(roost::open(*this / "data/../data"), conflict, "another node");
  db.close();
  std::ofstream(*this / "data/FORMAT") << "roost 2\n";
  CHECK_FAILS(roost::open(*this / "data"), unsupported, "format 2");
  CHECK_FAILS(roost::open(*this / ""), invalid, R"(holds "data")");
  CHECK_FAILS(roost::open(*this / "data/FORMAT"), invalid, "FORMAT");
  CHECK_FAILS(roost::open(""), invalid, "empty");
}

// Written from docs/storage.md, so that no change to the encoder can go unnoticed.
BOOST_FIXTURE_TEST_CASE(format_1_opens, Folder) {
  using namespace std::string_literals;
  BackupWriter writer;
  writer.put("ow", R"({"version": 1, "kind": "tensor", "place": "cached", "devices": ["cuda:0"],
      "device_was_named": false, "fields": [{"name": "", "dtype": "int16", "shape": [2]}]})");
  writer.put(
      "d\0\0\0\0\0\0\0\1"
      "\0\0\0\0"
      "\0\0\0\0\0\0\0\0"s,
      "\1\0\0\1"s);
  writer.put("ot",
             R"({"version": 2, "kind": "table", "place": "device", "devices": ["cpu:0", "cpu:0"],
      "device_was_named": false, "fields": [], "table": {"dim": 1, "metric": "l2", "shards": 2,
      "dtype": "float32", "columns": [{"name": "n", "dtype": "uint8"}, {"name": "s", "dtype": "string"}]}})");
  const std::string row =
      "d\0\0\0\0\0\0\0\2"
      "\0\0\0\1"
      "\x80\0\0\0\0\0\0\1"s;
  writer.put(row + "a", "\0\0\x80\x3f"s);
  writer.put(row + "c", "\7\2\0\0\0hi"s);
  writer.finish();
  {
    std::ofstream file(*this / "backup.roost", std::ios::binary);
    while (writer.has_piece()) {
      const Tensor piece = writer.take_piece();
      file.write(reinterpret_cast<const char*>(piece.data()),
                 static_cast<std::streamsize>(piece.bytes()));
    }
  }
  const Client db = roost::open(*this / "");
  BOOST_TEST(as_vector(db.get("w").as(DType::int64)) == (Ids{1, 256}));
  const Rows rows = db.table("t").get({1});
  BOOST_TEST(rows.vectors.values<float>()[0] == 1);
  BOOST_TEST(std::get<Tensor>(rows["n"].values).values<std::uint8_t>()[0] == 7);
  BOOST_TEST(std::get<Strings>(rows["s"].values) == Strings{"hi"});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
