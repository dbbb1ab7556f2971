// Graphs and sparse tensors as stored objects.
#include <bit>

#include "store/encoding.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/reference.hpp"

namespace roost::test {

BOOST_AUTO_TEST_SUITE(stored_graphs)

BOOST_AUTO_TEST_CASE(a_description_comes_back_bit_for_bit_and_a_cut_one_is_damaged) {
  constexpr std::uint64_t odd_nan = 0xfff4'0000'dead'beef;
  const std::string not_text("\xff\0\xc3", 3);
  const Tensor bits = std::vector{std::bit_cast<double>(odd_nan), -0.0};
  const Node node{
      "Op",
      not_text,
      {"", "x"},
      {"y"},
      {{"real", std::bit_cast<double>(odd_nan)}, {"texts", Strings{not_text}}, {"tensor", bits}}};
  const Port port{"x", PortKind::sparse, DType::int8, std::vector<Dimension>{"n", -1}};
  const StoredGraph graph{{13, {port}, {{"c", bits}}, {node}, {{{"y"}, "y"}}},
                          {Precision::tf32, 7, 0.25, {{"n", {2, 4}}}},
                          {"w"}};
  const std::string stored = encode(Record{.name = "g",
                                           .kind = ObjectKind::graph,
                                           .fields = {{not_text, DType::float16, {3, 0}}},
                                           .graph = std::make_shared<StoredGraph>(graph),
                                           .devices = {"cpu:0"}});
  const Record back = decode_record("og", stored);
  BOOST_CHECK(encode(back) == stored);
  const GraphSpec& spec = back.graph->spec;
  const std::vector<Attribute>& attributes = spec.nodes.at(0).attributes;
  BOOST_TEST(std::bit_cast<std::uint64_t>(std::get<double>(attributes.at(0).value)) == odd_nan);
  BOOST_TEST(std::get<Strings>(attributes.at(1).value) == Strings{not_text});
  BOOST_CHECK(same_bytes(std::get<Tensor>(attributes.at(2).value), bits));
  BOOST_CHECK(same_bytes(spec.constants.at(0).value, bits));
  BOOST_CHECK(spec.inputs.at(0).shape == port.shape && !spec.outputs.at(0).port.dtype);
  BOOST_CHECK(back.find_field(not_text) == 0U && back.graph->settings.max_batch == 7);
  for (std::size_t size = 0; size < stored.size(); ++size) {
    CHECK_FAILS(decode_record("og", stored.substr(0, size)), unavailable, "damaged");
  }
}

BOOST_AUTO_TEST_CASE(graphs_and_sparse_tensors_outlast_a_restart_and_reach_a_backup) {
  const Folder folder;
  const Sparse sparse{Tensor{2, 1, 0, 5, 2, 1}.reshape({3, 2}).as(DType::int32),
                      std::vector<float>{1, 2, 3},
                      {4, std::int64_t{1} << 40}};
  const Tensor weights = id_range(0, 200'000);
  Graph g;
  g.output("y", g.op("Gather", {weights, g.input("i", DType::int64, {"n"})}) + g.key("one"));
  const auto check = [&](const Client& db, const Strings& suffixes) {
    for (const std::string& suffix : suffixes) {
      BOOST_TEST(as_vector(db.run("g" + suffix, {{"i", Tensor{7, 199'999}}})["y"]) ==
                 (Ids{8, 200'000}));
      const ObjectInfo info = db.info("g" + suffix);
      BOOST_CHECK(info.kind == ObjectKind::graph && info.bytes == weights.bytes());
      BOOST_CHECK(info.graph.value().uses == Strings{"one"} && info.graph->settings.max_batch == 9);
      BOOST_CHECK(info.graph->inputs.at(0).name == "i" && info.graph->outputs.at(0).name == "y");
      const Sparse back = db.get_sparse("s" + suffix);
      BOOST_CHECK(same_bytes(back.indices, sparse.indices) &&
                  same_bytes(back.values, sparse.values));
      BOOST_CHECK(back.shape == sparse.shape && db.info("s" + suffix).shape == sparse.shape);
    }
    BOOST_TEST(db.list().size() == 1 + 2 * suffixes.size());
    BOOST_TEST(db.stats().graphs.size() == suffixes.size());
  };
  {
    const Client db = roost::open(folder / "data", {.devices = {"cpu:0", "cpu:1"}});
    db.put("one", {1});
    db.put_graph("g", g, {.settings = {.max_batch = 9}});
    db.put_graph("g brief", g, {.settings = {.max_batch = 9}, .durable = false});
    db.put_sparse("s", sparse);
    db.put_sparse("s brief", sparse, {.durable = false});
    check(db, {"", " brief"});
    db.backup(folder / "copy");
  }
  check(roost::open(folder / "data", {.devices = {"deferred:0"}}), {""});
  check(roost::open(folder / "copy", {.devices = {"cpu:0"}}), {"", " brief"});
}

BOOST_AUTO_TEST_CASE(a_name_keeps_its_kind_and_a_bad_sparse_tensor_changes_nothing) {
  const Client db = open_on("cpu:0");
  Sparse sparse = Sparse::from_offsets({3}, {0, 1}, 4);
  Graph g;
  g.output("y", g.input("x"));
  db.put_sparse("s", sparse);
  const std::uint64_t version = db.put_graph("g", g);
  CHECK_FAILS(db.put("s", {1}), conflict, "is a sparse tensor, not a tensor");
  CHECK_FAILS(db.put_graph("s", g), conflict, "not a graph");
  CHECK_FAILS(db.run("s"), conflict, "not a graph");
  CHECK_FAILS(db.run("absent"), not_found, "absent");
  CHECK_FAILS(db.get("g"), conflict, "is a graph");
  CHECK_FAILS(db.get("s", {.rows = Slice{}}), invalid, "whole");
  CHECK_FAILS(db.put_graph("g", g, {.if_version = 0}), conflict, "is at version");
  BOOST_TEST(db.put_graph("g", g, {.if_version = version}) > version);
  sparse.shape[1] = 3;
  CHECK_FAILS(db.put_sparse("s", sparse), invalid, "[0, 3]");
  BOOST_TEST(db.info("s").shape == (Shape{1, 4}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
