// A real node answers through the socket exactly as it does embedded.
#include <future>
#include <numeric>
#include <set>

#include "core/fields.hpp"
#include "tests/protocol/support.hpp"

namespace roost::test {
namespace {

// Compares replies field by field.
struct Same {
  bool operator()(const Tensor& a, const Tensor& b) const { return same(a, b); }

  bool operator()(const GpuTensor& a, const GpuTensor& b) const {
    return same(to_host(a), to_host(b));
  }

  bool operator()(const Error& a, const Error& b) const {
    return a.kind() == b.kind() && std::string(a.what()) == b.what();
  }

  template <class... Types>
  bool operator()(const std::variant<Types...>& a, const std::variant<Types...>& b) const {
    return a.index() == b.index() &&
           std::visit([&]<class T>(const T& value) { return (*this)(value, std::get<T>(b)); }, a);
  }

  template <class T>
  bool operator()(const std::optional<T>& a, const std::optional<T>& b) const {
    return a && b ? (*this)(*a, *b) : !a && !b;
  }

  template <class T>
  bool operator()(const std::vector<T>& a, const std::vector<T>& b) const {
    return std::ranges::equal(a, b, *this);
  }

  template <class T>
  bool operator()(const T& a, const T& b) const {
    if constexpr (std::is_aggregate_v<T>) {
      bool equal = false;
      with_fields(a, [&](const auto&... left) {
        with_fields(b, [&](const auto&... right) { equal = ((*this)(left, right) && ...); });
      });
      return equal;
    } else {
      return a == b;
    }
  }
};

Reply ask(const Client& client, const Request& request) {
  auto promise = std::make_shared<std::promise<Reply>>();
  client.submit(request, [promise](Reply reply) { promise->set_value(std::move(reply)); });
  return promise->get_future().get();
}

Tensor gaussian(std::int64_t rows, std::int64_t dim) {
  std::mt19937 random(rows);
  std::normal_distribution<float> normal;
  std::vector<float> values(rows * dim);
  for (float& value : values) value = normal(random);
  return {std::move(values), {rows, dim}};
}

struct Served : SocketFolder {
  Client node = open(":memory:", {.devices = {"cpu:0"}});
  RpcServer server{node, {path()}};
  Client client = connect(server.address());
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(served_node, Served)

BOOST_AUTO_TEST_CASE(every_request_gets_the_embedded_answer) {
  constexpr std::int64_t rows = 10'000;  // Their vectors and distances travel in chunks.
  std::vector<std::int64_t> ids(rows);
  std::iota(ids.begin(), ids.end(), -1);
  const Condition where = (ColumnRef("seen") < 900.5) & ~(ColumnRef("tag") == "b");
  const TableSpec spec{128, Metric::cosine, {{"seen", DType::int32}, {"tag", DType::string}}};
  Graph graph;
  graph.output("y", graph.input("x") * graph.key("ring"));
  const std::vector<Request> good{
      Put{"w", gaussian(3, 5).as(DType::bfloat16), {.place = Place::host, .if_version = 0}},
      Put{"scalar", Tensor{7}.reshape({})},
      Put{"empty", Tensor(DType::boolean, {2, 0})},
      Put{"pair", Tuple{{"a", gaussian(9, 2)}, {"b", Tensor{1, 2}}}},
      Get{"pair"},
      Get{"pair", {.field = "a", .rows = Slice{.start = -2, .step = -3}}},
      Info{"pair"},
      Wait{"pair"},
      Get{"w"},
      Get{"scalar"},
      Get{"empty"},
      Info{"w"},
      CreateTable{"t", spec},
      CreateTable{"t", spec, true},
      Upsert{"t", ids, gaussian(rows, 128), {{"seen", Tensor(ids)}, {"tag", Strings{"a"}}}},
      Update{"t", {4, 9}, {{"tag", Strings{"b", "größe"}}}},
      GetRows{"t", ids},
      Search{"t", gaussian(3, 128), {.k = 7, .where = where, .columns = {"tag", "seen"}}},
      Search{"t", gaussian(3, 128), {.ids = Tensor{9, -1, 77}, .radius = 0.9}},
      Search{"t", gaussian(3, 128), {.ids = Tensor(std::vector<std::int64_t>())}},
      Distances{"t", gaussian(110, 128)},
      DeleteRows{"t", {.where = where}},
      Info{"t"},
      Delete{"w"},
      CreateRing{"ring", {4, {2}}},
      Append{"ring", gaussian(6, 2)},
      Get{"ring"},
      PutGraph{"g", GraphSpec(graph)},
      Info{"g"},
      Run{"g", {{"x", gaussian(4, 2)}}},
      Explain{{GraphSpec(graph), {{"x", Key{"ring"}}}}},
      CloseStream{77},
      GetNodes{},
      GetRows{"t", {-5, 2000}, true},
      List{}};
  const std::vector<Request> bad{Get{"w"},
                                 Get{""},
                                 Get{std::string("a\0b", 3)},
                                 Get{"\xff"},
                                 Put{"t", Tensor{1}},
                                 DeleteRows{"t"},
                                 GetRows{"t", {-5}},
                                 Search{"t", gaussian(1, 3)},
                                 ReadBackup{77},
                                 OpenStream{"absent"},
                                 PushStream{77},
                                 ManageNode{"n1"},
                                 CreateTable{"u", spec, false, 2}};
  const Client embedded = open(":memory:", {.devices = {"cpu:0"}});
  std::set<std::size_t> covered;
  for (const auto* requests : {&good, &bad}) {
    for (const Request& request : *requests) {
      BOOST_TEST_INFO_SCOPE("request " << &request - requests->data());
      const Reply expected = ask(embedded, request);
      BOOST_TEST(std::holds_alternative<Error>(expected) == (requests == &bad));
      BOOST_TEST(Same()(ask(client, request), expected));
      covered.insert(request.index());
    }
  }
  BOOST_TEST(Same()(client.stats().devices, node.stats().devices));
  BOOST_TEST(covered.size() + 1 == std::variant_size_v<Request>);
}

BOOST_AUTO_TEST_CASE(pipelined_reads_see_the_write_before_them) {
  std::vector<Tensor> written;
  std::vector<std::future<Fetched>> read;
  for (unsigned i = 0; i < 200; ++i) {
    written.push_back(noise(i % 50 == 0 ? 5 << 20 : 10, i));
    client.submit(Put{"w", written.back()}, [](const Reply&) {});
    read.push_back(client.async(Get{"w"}));
  }
  for (std::size_t i = 0; i < read.size(); ++i) BOOST_CHECK(same(read[i].get(), written[i]));
}

BOOST_AUTO_TEST_CASE(threads_share_a_client) {
  std::vector<std::future<int>> workers;
  workers.reserve(8);
  for (unsigned worker = 0; worker < 8; ++worker) {
    workers.push_back(std::async(std::launch::async, [this, worker] {
      const std::string name = "w" + std::to_string(worker);
      int wrong = 0;
      for (unsigned i = 0; i < 200; ++i) {
        const Tensor tensor = noise(i == 20 * worker ? 5 << 20 : 100, 1000 * worker + i);
        client.put(name, tensor);
        wrong += !(i % 3 == 0 ? same(client.async(Get{name}).get(), tensor)
                              : same(client.get(name), tensor));
      }
      return wrong;
    }));
  }
  for (auto& worker : workers) BOOST_TEST(worker.get() == 0);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
