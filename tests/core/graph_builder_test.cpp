// Graphs that are built in C++, and run through the client's calls.
#include "roost/roost.hpp"
#include "tests/support/errors.hpp"

namespace roost::test {
namespace {

using Floats = std::vector<float>;

Floats floats(const Tensor& tensor) {
  const Tensor converted = tensor.as(DType::float32);
  return {converted.values<float>().begin(), converted.values<float>().end()};
}

struct Embedded {
  Client db = open(":memory:", {.devices = {"cpu:0"}});
  Graph g;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(graph_builder, Embedded)

BOOST_AUTO_TEST_CASE(operators_mean_what_they_do_in_cpp) {
  const GraphValue x = g.input("x", DType::float32, {"n"});
  g.output("sum", 1 - -x * 2U + 6.0 / x);
  g.output("between", (x > 1) & (x <= 2));
  g.output("outside", (x < 2) | (x >= 3));
  g.output("unequal", (x != 2) & !(3 == x) & true);
  g.output("product", matmul(x, Floats{1, 10, 100}));
  g.output("whole", g.op("Cast", {x * 1.5}, {{"to", "int8"}}));
  const Outputs out = db.run(g, {{"x", Floats{1, 2, 3}}});
  BOOST_TEST(floats(out["sum"]) == (Floats{9, 8, 9}));
  BOOST_TEST(floats(out["between"]) == (Floats{0, 1, 0}));
  BOOST_TEST(floats(out["outside"]) == (Floats{1, 0, 1}));
  BOOST_TEST(floats(out["unequal"]) == (Floats{1, 0, 0}));
  BOOST_TEST(floats(out["product"]) == Floats{321});
  BOOST_TEST(out["whole"].values<std::int8_t>()[2] == 4);
  CHECK_FAILS(out["absent"], not_found, "\"absent\"");
}

BOOST_AUTO_TEST_CASE(a_graph_calls_another_and_searches) {
  db.put_tuple("weights", {{"scale", Floats{2}}});
  db.create_table("t", {.dim = 1}).upsert({7, 8}, Tensor(Floats{2, 6}, {2, 1}));
  Graph scale;
  scale.output("y", scale.input("x") * scale.tuple_input("w")["scale"]);
  db.put_graph("scale", scale);

  const GraphValue call = g.call("scale", {{"x", g.input("q")}, {"w", g.key("weights")}});
  g.output("ids", g.search("t", call["y"], 1).first);
  const Arguments inputs{{"q", Tensor(Floats{3, 1}, {2, 1})}};
  BOOST_TEST(floats(db.run(g, inputs)["ids"]) == (Floats{8, 7}));
  BOOST_TEST(db.explain(g, inputs).kernels > 0U);
}

BOOST_AUTO_TEST_CASE(a_sparse_tensor_is_stored_and_multiplied) {
  db.put_sparse("s", Sparse::from_offsets({1, 1, 0}, {0, 2, 2, 3}, 2));
  BOOST_TEST(db.get_sparse("s").shape == (Shape{3, 2}));
  CHECK_FAILS(db.get("s"), conflict, "get_sparse");
  g.output("y",
           matmul(g.sparse_input("x", DType::float32, {"n", 2}), Tensor(Floats{1, 10}, {2, 1})));
  BOOST_TEST(floats(db.run(g, {{"x", Key{"s"}}})["y"]) == (Floats{20, 0, 1}));
}

BOOST_AUTO_TEST_CASE(a_call_that_fails_adds_nothing) {
  const GraphValue x = g.input("x");
  const GraphValue foreign = Graph().input("other");
  CHECK_FAILS(g.op("Where", {true, 1.5, foreign}), invalid, "\"other\" is a value of another");
  CHECK_FAILS(g.op("Cast", {Shape{1}}, {{"to", "real"}}), invalid, "\"real\"");
  CHECK_FAILS(x + g.call("f"), invalid, "take one of its outputs");
  CHECK_FAILS(g.input("x"), invalid, "already");
  CHECK_FAILS(g.input("y", DType::float32, {-1}), invalid, "axis of -1");
  const GraphSpec spec = g;
  BOOST_TEST((spec.inputs.size() == 1 && spec.nodes.empty() && spec.constants.empty()));
  CHECK_FAILS(db.put_graph("g", "absent.onnx"), not_found, "absent.onnx");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
