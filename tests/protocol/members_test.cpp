// Which other nodes a client moves to, and to which it never sends its token.
#include <deque>

#include "core/machine.hpp"
#include "protocol/route.hpp"
#include "tests/protocol/support.hpp"

namespace roost::test {
namespace {

// Answers `GetNodes` as it is told to, and `List` with its own name. It keeps all else unanswered.
class FakeMember final : public Endpoint {
 public:
  void submit(Request request, const CallOptions& /*options*/, Callback done) override {
    const std::lock_guard lock(mutex_);
    if (std::holds_alternative<GetNodes>(request)) {
      ++questions;
      return done(view_);
    }
    if (std::holds_alternative<List>(request)) return done(Names{{view_.self}});
    kept_.push_back(std::move(done));
    ++writes;
  }

  Reply call(Request /*request*/, const CallOptions& /*options*/) override { return Done{}; }
  void close() override {}

  void believe(Nodes view) {
    const std::lock_guard lock(mutex_);
    view_ = std::move(view);
  }

  std::atomic<int> questions = 0;
  std::atomic<int> writes = 0;

 private:
  std::mutex mutex_;
  Nodes view_;
  std::vector<Callback> kept_;
};

struct Served : SocketFolder {
  // One node for each cluster's id, called 0, 1 and so on. Each lists them all.
  void serve(const Strings& clusters) {
    for (const std::string& cluster : clusters) {
      const std::string name = std::to_string(nodes.size());
      nodes.push_back(std::make_shared<FakeMember>());
      servers.emplace_back(
          std::in_place, Client(nodes.back()),
          ServerOptions{.socket = path(name), .shutdown_time = {}, .cluster = cluster});
      listed.push_back({name, NodeState::up, "here", 1, servers.back()->address()});
    }
    for (std::size_t i = 0; i < nodes.size(); ++i) tell(i, true);
  }

  void tell(std::size_t node, bool is_serving) {
    nodes[node]->believe({"", listed[node].name, is_serving, listed});
  }

  std::vector<std::shared_ptr<FakeMember>> nodes;
  std::deque<std::optional<RpcServer>> servers;
  std::vector<NodeInfo> listed;
};

std::string answering(const Client& client) {
  return client.list().at(0);
}

bool may_move(const std::string& from, const std::string& to, const std::string& host) {
  const protocol::Route route(from, {token, ""});
  return route.to_peer({.host = host}, {.host = host, .tcp_address = to}).has_value();
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(members, Served)

BOOST_AUTO_TEST_CASE(a_lone_node_is_asked_nothing_and_has_no_successor) {
  serve({"", ""});
  const Client client =
      connect("unix:" + path("absent") + ',' + listed[0].address + ',' + listed[1].address);
  BOOST_TEST(answering(client) == "0");
  servers[0].reset();
  CHECK_FAILS(client.list(), unavailable, "");
  BOOST_TEST(nodes[0]->questions == 0);
}

BOOST_AUTO_TEST_CASE(a_client_moves_only_within_its_cluster) {
  serve({"a", "b", "", "a"});
  const Client client = connect(listed[0].address);
  servers[0].reset();
  BOOST_TEST(answering(client) == "3");
  servers[3].reset();
  CHECK_FAILS(client.list(), unavailable, "");
  BOOST_TEST(nodes[1]->questions + nodes[2]->questions == 0);
}

BOOST_AUTO_TEST_CASE(a_node_that_serves_comes_before_one_that_only_answers) {
  serve({"a", "a"});
  tell(0, false);
  BOOST_TEST(answering(connect(listed[0].address + ',' + listed[1].address)) == "1");
  BOOST_TEST(answering(connect(listed[0].address)) == "0");
}

BOOST_AUTO_TEST_CASE(a_call_in_flight_ends_once_another_member_says_that_its_node_is_down) {
  serve({"a", "a"});
  const Client client = connect(listed[0].address);
  auto write = client.async(Delete{"w"});
  tell(0, false);
  BOOST_REQUIRE(eventually([&] { return nodes[1]->questions >= 2; }));
  BOOST_CHECK(write.wait_for(Seconds(0)) == std::future_status::timeout);

  listed[0].state = NodeState::down;
  tell(1, true);
  CHECK_FAILS(write.get(), unavailable, "stopped serving");
  BOOST_TEST(answering(client) == "1");
  BOOST_TEST(nodes[0]->writes == 1);
  BOOST_TEST(nodes[1]->writes == 0);
}

BOOST_AUTO_TEST_CASE(the_token_goes_only_where_it_is_as_safe_as_before) {
  const std::string here = this_host_name();
  BOOST_TEST(may_move("127.0.0.1:1", "127.0.0.1:2", here));
  BOOST_TEST(may_move("a.invalid:1", "b.invalid:1", "far"));
  BOOST_TEST(!may_move("127.0.0.1:1", "b.invalid:1", here));
  BOOST_TEST(!may_move("127.0.0.1:1", "127.0.0.1:2", "beyond-a-tunnel"));
  BOOST_TEST(!may_move("a.invalid:1", "127.0.0.1:2", here));
  for (const char* bad : {"", "b.invalid", "unix:/s"}) {
    BOOST_TEST(!may_move("a.invalid:1", bad, "far"));
  }
  const protocol::Route local("unix:/s", {});
  BOOST_TEST(local.to_peer({.host = "x"}, {.host = "x", .address = "unix:/t"}).has_value());
  BOOST_TEST(!local.to_peer({.host = "x"}, {.host = "y", .address = "unix:/t"}));
  BOOST_TEST(!local.to_peer({.host = "x"}, {.host = "x", .tcp_address = "127.0.0.1:2"}));
}

BOOST_AUTO_TEST_CASE(commas_separate_addresses_but_may_be_in_a_path) {
  const auto routes = protocol::parse_routes("unix:/a,b/s,unix:/t,127.0.0.1:1", {token, ""});
  BOOST_REQUIRE(routes.size() == 3);
  BOOST_TEST(routes[0].path() == "/a,b/s");
  BOOST_TEST(routes[2].name() == "127.0.0.1:1");
  CHECK_FAILS(protocol::parse_routes(",unix:/s", {}), invalid, "empty");
  CHECK_FAILS(protocol::parse_routes("127.0.0.1:1,", {token, ""}), invalid, "empty");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
