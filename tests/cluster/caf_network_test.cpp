// The real network keeps the promises of `Network`, and talks only to its own cluster.
#include "cluster/caf_network.hpp"

#include <openssl/ssl.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <set>

#include "cluster/transport/framing.hpp"
#include "tests/cluster/support.hpp"
#include "tests/cluster/support_relay.hpp"
#include "tests/support/errors.hpp"

namespace roost::cluster::test {
namespace {

using namespace std::chrono_literals;

/// It echoes calls, but keeps those whose head is "hold" unanswered.
struct Member {
  explicit Member(const JoinFolder& join, const std::string& at = "", bool is_serving = true)
      : network(open_network(loop, join, at)), address(network->address()) {
    if (is_serving) serve();
  }
  ~Member() {
    close();
    loop.stop();
  }

  void serve() {
    run_on(loop, [&] {
      network->serve([this](Packet packet, const Network::Respond& respond) {
        heads.push_back(packet.head);
        packet.head == "hold" ? held.push_back(respond) : respond(std::move(packet));
      });
    });
  }
  void close() {
    run_on(loop, [&] { network->close(); });
  }
  std::future<Packet> begin(const std::string& to, Packet packet, std::uint64_t lane = 0,
                            Deadline deadline = in_time()) {
    return start_on(loop, [&] { return network->call(to, lane, std::move(packet), deadline); });
  }
  std::string echo(const std::string& to, const std::string& head = "hello") {
    return begin(to, {head}).get().head;
  }
  /// Returns once the peer holds the call.
  std::future<Packet> hold(const std::string& to) {
    auto call = begin(to, {"hold"}, 1);
    begin(to, {"behind"}, 1).get();
    return call;
  }
  Strings heard() {
    return run_on(loop, [&] { return heads; });
  }

  ThreadLoop loop;
  std::vector<Network::Respond> held;
  Strings heads;
  std::unique_ptr<Network> network;
  std::string address;
};

struct TwoMembers {
  roost::test::Folder folder;
  JoinFolder join = make_join_folder(folder / "join");
  Member a{join};
  Member b{join};
};

Tensor noise(std::int64_t bytes) {
  Tensor made(DType::uint8, {bytes});
  std::mt19937 random(bytes);
  for (std::int64_t at = 0; at < bytes; at += 997)
    std::memset(made.data() + at, static_cast<int>(random()), std::min(997L, bytes - at));
  return made;
}

bool is_same(const Tensor& left, const Tensor& right) {
  return left.bytes() == right.bytes() &&
         (left.bytes() == 0 || std::memcmp(left.data(), right.data(), left.bytes()) == 0);
}

/// "undone", "answered", or the kind of error.
template <class Future>
std::string outcome(Future&& call) try {
  call.get();
  return "answered";
} catch (const Undone&) {
  return "undone";
} catch (const Error& error) {
  return std::string(to_string(error.kind()));
}

/// A peer that trusts anybody, and shows the given certificate or none. Returns whether the other
/// end said anything to it: as a server it waits, and as a client it sends a member's hello.
bool is_spoken_to(const transport::Socket& socket, bool is_server, const JoinFolder* identity) {
  const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  if (identity != nullptr) {
    SSL_CTX_use_certificate_file(context.get(), identity->certificate().c_str(), SSL_FILETYPE_PEM);
    SSL_CTX_use_PrivateKey_file(context.get(), identity->key().c_str(), SSL_FILETYPE_PEM);
  } else if (is_server) {
    SSL_CTX_set_max_proto_version(context.get(), TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(context.get(), "aNULL:@SECLEVEL=0");
  }
  const std::shared_ptr<SSL> tls(SSL_new(context.get()), SSL_free);
  SSL_set_fd(tls.get(), socket.get());
  is_server ? SSL_set_accept_state(tls.get()) : SSL_set_connect_state(tls.get());
  const auto before = std::signal(SIGPIPE, SIG_IGN);
  if (!is_server) {
    std::string hello;
    transport::Outbox outbox;
    outbox.add({transport::Kind::hello, 1, {"roost members 1\nvisitor"}}, 0);
    outbox.fill(hello);
    SSL_write(tls.get(), hello.data(), static_cast<int>(hello.size()));
  }
  char first = 0;
  const bool has_heard = SSL_read(tls.get(), &first, 1) == 1;
  std::signal(SIGPIPE, before);
  return has_heard;
}

std::string status_line(const std::filesystem::path& task, const std::string& name) {
  std::ifstream status(task / "status");
  std::string line;
  while (std::getline(status, line) && !line.starts_with(name)) {
  }
  return line.substr(line.find('\t') + 1);
}

std::set<std::filesystem::path> entries(const char* folder) {
  return {std::filesystem::directory_iterator(folder), {}};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(caf_network)

BOOST_FIXTURE_TEST_CASE(packets_arrive_whole_and_are_counted, TwoMembers) {
  const Packet packet{std::string(200'000, '\0'),
                      {noise(1), Tensor(), noise(5'000'001), std::vector<double>{1, 2}}};
  const Packet back = a.begin(b.address, packet).get();
  BOOST_CHECK(back.head == packet.head);
  BOOST_CHECK(std::ranges::equal(back.bodies, packet.bodies, is_same));
  for (const Tensor& body : back.bodies) {
    BOOST_CHECK(body.dtype() == DType::uint8 && body.shape().size() == 1);
    BOOST_TEST(reinterpret_cast<std::uintptr_t>(body.data()) % alignof(std::max_align_t) == 0);
  }
  BOOST_TEST(b.echo(a.address, "") == "");
  BOOST_TEST(a.echo(a.address) == "hello");
  for (const std::uint64_t bytes : {a.network->bytes_sent(), b.network->bytes_received()})
    BOOST_CHECK(bytes > 5'200'000 && bytes < 5'220'000);
}

BOOST_FIXTURE_TEST_CASE(a_large_packet_holds_up_only_its_own_lane, TwoMembers) {
  const Tensor large = noise(16 << 20);
  std::vector<std::future<Packet>> calls;
  run_on(a.loop, [&] {
    for (const auto& [lane, packet] :
         std::vector<std::pair<int, Packet>>{{1, {"first", {large}}},
                                             {1, {"second"}},
                                             {0, {"bulk", {large, large}}},
                                             {2, {"other"}},
                                             {0, {"free"}}}) {
      std::promise<Packet> result;
      calls.push_back(result.get_future());
      forward(a.network->call(b.address, lane, packet, in_time()), std::move(result));
    }
  });
  for (auto& call : calls) call.get();
  BOOST_TEST(b.heard() == (Strings{"other", "free", "first", "second", "bulk"}));
}

BOOST_FIXTURE_TEST_CASE(a_call_that_times_out_lets_go_of_its_packet, TwoMembers) {
  Relay relay(b.address);
  a.echo(relay.address());
  relay.set(Relay::Fault::frozen);
  const Tensor large = noise(32 << 20);
  auto call = a.begin(relay.address(), {"late", {large}}, 1, a.loop.now() + 50ms);
  BOOST_TEST(outcome(call) == "timeout");
  BOOST_TEST(large.owner().use_count() == 1);
  relay.set(Relay::Fault::none);
  a.begin(relay.address(), {"next"}, 1).get();
  BOOST_TEST(b.heard() == (Strings{"hello", "next"}));
}

BOOST_FIXTURE_TEST_CASE(only_the_first_response_counts_and_late_ones_are_harmless, TwoMembers) {
  auto first = a.hold(b.address);
  auto second = a.hold(b.address);
  run_on(b.loop, [&] {
    const Network::Respond copy = b.held[0];
    b.held[0]({"one"});
    copy({"two"});
    // What was answered before closing still goes out.
    b.network->close();
    b.held[1]({"closed"});
  });
  BOOST_TEST(first.get().head == "one");
  BOOST_TEST(outcome(second) == "unavailable");

  Network::Respond orphan;
  {
    Member gone(join);
    first = a.hold(gone.address);
    orphan = run_on(gone.loop, [&] { return gone.held[0]; });
  }
  orphan({"destroyed"});
  BOOST_TEST(outcome(first) == "unavailable");
}

BOOST_FIXTURE_TEST_CASE(a_call_that_certainly_did_nothing_is_undone, TwoMembers) {
  Member unready(join, "localhost", false);
  BOOST_TEST(outcome(a.begin(unready.address, {})) == "undone");
  unready.serve();
  BOOST_TEST(a.echo(unready.address) == "hello");
  BOOST_TEST(outcome(a.begin("no address", {})) == "undone");

  auto held = a.hold(b.address);
  b.close();
  CHECK_FAILS(held.get(), unavailable, "closed the connection");
  BOOST_TEST(outcome(a.begin(b.address, {})) == "undone");
  BOOST_TEST(outcome(b.begin(a.address, {})) == "undone");
  const Member successor(join, b.address);
  BOOST_TEST(a.echo(b.address) == "hello");
}

BOOST_FIXTURE_TEST_CASE(silent_peers_fail_after_three_seconds_and_hold_up_no_other, TwoMembers) {
  Relay relay(b.address);
  auto slow = a.hold(b.address);
  a.echo(relay.address());
  relay.set(Relay::Fault::frozen);
  const transport::Socket mute = listen_on_loopback();
  // With a full backlog, the kernel drops attempts to connect.
  const transport::Socket hole = listen_on_loopback();
  listen(hole.get(), 0);
  const auto filler = connect_to(transport::resolve(parse_host_port(address_of(hole))));

  const Deadline start = a.loop.now();
  auto frozen = a.begin(relay.address(), {});
  auto ungreeted = a.begin(address_of(mute), {});
  auto unconnected = a.begin(address_of(hole), {});
  BOOST_TEST(a.echo(b.address) == "hello");
  BOOST_CHECK(unconnected.wait_for(0s) == std::future_status::timeout);
  BOOST_TEST(outcome(unconnected) == "undone");
  BOOST_CHECK(a.loop.now() - start > 2900ms);
  BOOST_TEST(outcome(ungreeted) == "undone");
  CHECK_FAILS(frozen.get(), unavailable, "silent");
  BOOST_TEST(a.echo(relay.address()) == "hello");

  // A slow answer is not silence.
  run_on(b.loop, [&] { b.held[0]({"at last"}); });
  BOOST_TEST(slow.get().head == "at last");
}

BOOST_FIXTURE_TEST_CASE(a_dropped_connection_delivers_nothing_after_its_successor, TwoMembers) {
  Relay relay(b.address);
  auto held = a.hold(relay.address());
  relay.set(Relay::Fault::frozen);
  auto stale = a.begin(relay.address(), {"stale"}, 1);
  run_on(a.loop, [&] { a.network->drop(relay.address()); });
  BOOST_TEST(outcome(held) == "unavailable");
  BOOST_TEST(outcome(stale) != "answered");
  a.begin(relay.address(), {"fresh"}, 1).get();
  relay.set(Relay::Fault::none);
  a.begin(relay.address(), {"last"}, 1).get();
  BOOST_TEST(b.heard() == (Strings{"hold", "behind", "fresh", "last"}));
}

BOOST_FIXTURE_TEST_CASE(strangers_are_refused_in_both_directions, TwoMembers) {
  const JoinFolder foreign = make_join_folder(folder / "foreign");
  auto bystander = a.hold(b.address);
  for (const JoinFolder* identity : std::vector<const JoinFolder*>{nullptr, &foreign, &join}) {
    const auto caller = connect_to(transport::resolve(parse_host_port(b.address)));
    BOOST_TEST(is_spoken_to(caller, false, identity) == (identity == &join));
    const transport::Socket listener = listen_on_loopback();
    auto call = a.begin(address_of(listener), {"secret"});
    BOOST_TEST(is_spoken_to(accept_one(listener), true, identity) == (identity == &join));
    BOOST_TEST(outcome(call) == "undone");
  }
  Member outsider(foreign);
  CHECK_FAILS(outsider.echo(b.address), unavailable, "certificate verify failed");
  run_on(b.loop, [&] { b.held[0]({"undisturbed"}); });
  BOOST_TEST(bystander.get().head == "undisturbed");
}

BOOST_FIXTURE_TEST_CASE(idle_strangers_cannot_crowd_out_a_member, TwoMembers) {
  std::vector<transport::Socket> idle;
  while (idle.size() < 140)
    idle.push_back(connect_to(transport::resolve(parse_host_port(b.address))));
  BOOST_TEST(a.echo(b.address) == "hello");
  char byte = 0;
  BOOST_TEST(recv(idle[0].get(), &byte, 1, MSG_DONTWAIT) == 0);
}

BOOST_FIXTURE_TEST_CASE(a_bad_address_to_listen_at_is_named, TwoMembers) {
  BOOST_TEST(a.address.starts_with("127.0.0.1:"));
  CHECK_FAILS(open_network(a.loop, join, b.address), unavailable, "already in use");
  CHECK_FAILS(open_network(a.loop, join, "127.0.0.1:65536"), invalid, "HOST:PORT");
  CHECK_FAILS(open_network(a.loop, join, "0.0.0.0"), invalid, "other nodes reach");
}

BOOST_FIXTURE_TEST_CASE(it_leaves_the_process_as_it_was, TwoMembers) {
  const auto dispositions = [] {
    return status_line("/proc/self", "SigIgn") + status_line("/proc/self", "SigCgt");
  };
  const std::string before = dispositions();
  const auto threads = entries("/proc/self/task");
  const std::size_t descriptors = entries("/proc/self/fd").size();
  {
    Member one(join);
    Member two(join);
    one.echo(two.address);
    for (const auto& thread : entries("/proc/self/task")) {
      if (!threads.contains(thread))
        BOOST_TEST((std::stoull(status_line(thread, "SigBlk"), nullptr, 16) >> (SIGINT - 1) & 1));
    }
    auto call = one.begin(two.address, {"", {noise(32 << 20)}});
    two.close();
    BOOST_TEST(outcome(call) != "timeout");
    BOOST_TEST(dispositions() == before);
  }
  BOOST_TEST(entries("/proc/self/fd").size() == descriptors);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::cluster::test
