// Calls that run out of time or are interrupted, and servers that freeze, fill up or stop.
#include <future>

#include "protocol/tcp_socket.hpp"
#include "tests/protocol/support.hpp"

namespace roost::test {
namespace {

Reply call_until(const Client& client, Request request, const std::atomic<bool>& interrupted) {
  return client.endpoint().call(std::move(request),
                                {.interrupted = [&] { return interrupted.load(); }});
}

bool is(const Reply& reply, ErrorKind kind) {
  return std::holds_alternative<Error>(reply) && std::get<Error>(reply).kind() == kind;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(wire_deadlines, Scripted)

BOOST_AUTO_TEST_CASE(the_node_learns_the_deadline_and_the_connection) {
  const Client other = connect(server->address());
  std::vector<std::uint64_t> sources;
  for (const Client* asker : {&std::as_const(client), &other, &std::as_const(client)}) {
    const Deadline earliest = deadline_after(Seconds(77));
    asker->with_timeout(Seconds(77)).submit(List{}, [](const Reply&) {});
    auto asked = node->next();
    BOOST_CHECK(asked.options.deadline >= earliest);
    BOOST_CHECK(asked.options.deadline <= deadline_after(Seconds(77)));
    sources.push_back(asked.options.source);
    asked.done(Names{});
  }
  BOOST_TEST((sources[0] == sources[2] && sources[0] != sources[1]));
  BOOST_TEST(std::ranges::count(sources, CallOptions().source) == 0);
}

BOOST_AUTO_TEST_CASE(a_client_gives_up_on_a_silent_node_and_ignores_the_late_answer) {
  serve(8 * mib);
  const Client hasty = client.with_timeout(Seconds(0.01));
  auto patient = client.async(List{});
  auto first = node->next();
  auto late = hasty.async(Get{"w"});
  CHECK_FAILS(hasty.get("w"), timeout, path());
  CHECK_FAILS(late.get(), timeout, path());
  node->next().done(Fetched{noise(3 * mib)});
  node->next().done(Fetched{noise(3 * mib)});
  first.done(Names{{"a"}});
  BOOST_CHECK(patient.get().names == Strings{"a"});

  // The downloads that nobody wants have been released.
  auto got = client.async(Get{"w"});
  node->next().done(Fetched{noise(8 * mib)});
  BOOST_CHECK(same(got.get(), noise(8 * mib)));
}

BOOST_AUTO_TEST_CASE(an_upload_to_a_frozen_server_times_out_and_is_never_written) {
  serve({.listen = "127.0.0.1:0", .token = token, .transfer_bytes = 32 * mib});
  for (const Client& each : {client, connect(server->tcp_address(), {token, ""})}) {
    each.remove("w");
    {
      const std::lock_guard freeze(node->frozen);
      const Client hasty = each.with_timeout(Seconds(0.01));
      CHECK_FAILS(hasty.remove("w"), timeout, "deadline");
      // Its memory is unmapped before the server thaws.
      const Tensor owner(DType::uint8, {32 * mib});
      auto behind = hasty.async(Put{"w", Tensor::view(DType::uint8, {32 * mib}, owner.data())});
      CHECK_FAILS(hasty.put("w", {1}), timeout, "deadline");
      CHECK_FAILS(behind.get(), timeout, "deadline");
    }
    auto put = each.async(Put{"w", noise(32 * mib)});
    auto asked = node->next();
    BOOST_CHECK(puts(asked.request, noise(32 * mib)));
    asked.done(Version{1});
    BOOST_CHECK_NO_THROW(put.get());
  }
}

BOOST_AUTO_TEST_CASE(a_deadline_covers_connecting_again) {
  serve({.listen = "127.0.0.1:0", .token = token});
  const std::string address = server->tcp_address();
  const Client distant = connect(address, {token, ""});
  server.reset();
  {
    auto port = protocol::HostPort::parse(address);
    const kj::AutoCloseFd mute = protocol::listen_tcp(port);
    CHECK_FAILS(distant.with_timeout(Seconds(0.01)).remove("w"), timeout, address);
  }
  serve({.listen = address, .token = token});
  BOOST_CHECK_NO_THROW(distant.remove("w"));
}

BOOST_AUTO_TEST_CASE(an_interrupt_ends_one_call_whether_or_not_the_connection_is_busy) {
  for (int round = 0; round < 2; ++round) {
    std::atomic<bool> interrupted = false;
    auto waiting =
        std::async(std::launch::async, [&] { return call_until(client, List{}, interrupted); });
    node->next();
    auto other = client.async(List{});
    auto asked = node->next();
    interrupted = true;
    BOOST_CHECK(is(waiting.get(), ErrorKind::timeout));
    asked.done(Names{});
    BOOST_CHECK_NO_THROW(other.get());
  }
}

BOOST_AUTO_TEST_CASE(whatever_checks_for_an_interrupt_may_use_the_client) {
  const auto handler = [&] {
    client.remove("w");
    return true;
  };
  BOOST_CHECK(is(client.endpoint().call(Wait{"w"}, {.interrupted = handler}), ErrorKind::timeout));
}

BOOST_AUTO_TEST_CASE(a_wait_is_renewed_only_while_its_client_is_there) {
  const Error lapsed(ErrorKind::timeout, "nothing yet");
  auto waiting = client.async(Wait{"w", 3});
  auto spell = node->next();
  BOOST_CHECK(spell.options.deadline < deadline_after(Seconds(60)));
  spell.done(lapsed);
  spell = node->next();
  BOOST_TEST(std::get<Wait>(spell.request).newer_than == 3);

  client.close();
  CHECK_FAILS(waiting.get(), unavailable, "closed");
  const Client other = connect(server->address());
  for (int i = 0; i < 3; ++i) other.remove("w");
  spell.done(lapsed);
  for (int i = 0; i < 3; ++i) other.remove("w");
  BOOST_CHECK(node->idle());
}

BOOST_AUTO_TEST_CASE(a_stopping_server_finishes_the_work_in_hand_but_no_wait) {
  for (const bool tcp : {false, true}) {
    serve({.listen = "127.0.0.1:0", .token = token, .shutdown_time = Seconds(600)});
    const Client user = tcp ? connect(server->tcp_address(), {token, ""}) : client;
    auto put = user.async(Put{"w", Tensor{1}});
    auto got = user.async(Get{"w"});
    auto waiting = user.async(Wait{"v"});
    auto write = node->next();
    auto read = node->next();
    node->next();

    auto stopped = std::async(std::launch::async, [&] { server.reset(); });
    CHECK_FAILS(waiting.get(), unavailable, "shutting down");
    CHECK_FAILS(user.remove("w"), unavailable, "shutting down");
    CHECK_FAILS(connect("unix:" + path()), unavailable, path());
    write.done(Version{4});
    read.done(Fetched{noise(20 * mib)});
    stopped.get();
    BOOST_TEST(put.get().version == 4);
    BOOST_CHECK(same(got.get(), noise(20 * mib)));
  }
}

BOOST_AUTO_TEST_CASE(a_full_server_is_overloaded_until_a_client_leaves) {
  serve({.listen = "127.0.0.1:0", .token = token, .connections = 1});
  client.remove("w");
  const Client second = connect(server->address());
  CHECK_FAILS(second.remove("w"), overloaded, "its limit");
  CHECK_FAILS(connect(server->tcp_address(), {token, ""}), overloaded, "its limit");
  client.close();
  BOOST_CHECK(eventually(
      [&] { return !is(second.endpoint().call(Delete{"w"}, {}), ErrorKind::overloaded); }));
  BOOST_CHECK_NO_THROW(second.remove("w"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
