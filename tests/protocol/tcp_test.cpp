// Tokens and TLS, between servers and clients on loopback.
#include <fmt/core.h>

#include <csignal>
#include <fstream>
#include <future>
#include <list>

#include "tests/protocol/raw_peer.hpp"

namespace roost::test {
namespace {

struct Listening : Scripted {
  Listening() { listen(); }

  void listen(const std::string& certificate = "", const std::string& address = "127.0.0.1:0") {
    ServerOptions options{.listen = address, .token = token, .shutdown_time = {}};
    if (!certificate.empty()) {
      options.tls_cert = path(certificate + ".pem");
      options.tls_key = path(certificate + ".key");
    }
    serve(options);
  }

  // Makes NAME.pem and NAME.key. Without an issuer, it signs itself.
  void certify(const std::string& name, const std::string& issuer = "",
               const std::string& extension = "") const {
    std::string command = fmt::format(
        "cd '{1}' && openssl req -x509 -newkey ed25519 -noenc -subj /CN={0} -keyout {0}.key -out "
        "{0}.pem",
        name, path(""));
    if (!issuer.empty()) command += fmt::format(" -CA {0}.pem -CAkey {0}.key", issuer);
    if (!extension.empty()) command += " -addext " + extension;
    BOOST_REQUIRE(std::system((command + " 2>/dev/null").c_str()) == 0);
  }

  [[nodiscard]] Client reach(const std::string& host, const std::string& authority = "") const {
    const std::string address = server->tcp_address();
    return connect(host + address.substr(address.rfind(':')),
                   {token, authority.empty() ? "" : path(authority + ".pem")});
  }

  void check_transfers(const Client& distant) {
    for (const std::int64_t size : {1L, 100'000L, 3 * mib, 20 * mib + 1}) {
      auto put = distant.async(Put{"w", noise(size)});
      auto got = distant.async(Get{"w"});
      auto asked = node->next();
      BOOST_CHECK(puts(asked.request, noise(size)));
      asked.done(Version{1});
      node->next().done(Fetched{noise(size, 2)});
      BOOST_CHECK(same(got.get(), noise(size, 2)));
    }
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(tcp, Listening)

BOOST_AUTO_TEST_CASE(only_the_token_lets_a_client_in) {
  const std::string address = server->tcp_address();
  const Variable no_authority("ROOST_CA", std::nullopt);
  for (const std::string& wrong :
       {std::string("x"), token + "x", token.substr(1), std::string(9000, 'x')}) {
    BOOST_CHECK_EXCEPTION(connect(address, {wrong}), Error, [](const Error& error) {
      const std::string message = error.what();
      return error.kind() == ErrorKind::denied && message.find("horse") == std::string::npos;
    });
  }
  {
    const Variable none("ROOST_TOKEN", std::nullopt);
    CHECK_FAILS(connect(address), denied, "ROOST_TOKEN");
  }
  const Variable inherited("ROOST_TOKEN", token);
  BOOST_CHECK_NO_THROW(connect("tcp:" + address).remove("w"));
  check_transfers(reach("localhost"));
}

BOOST_AUTO_TEST_CASE(both_sides_trim_a_token_alike) {
  serve({.listen = "127.0.0.1:0", .token = token + "\n"});
  const std::string address = server->tcp_address();
  for (const std::string& text : {token, token + "\r", " " + token + " \n", "\uFEFF" + token}) {
    BOOST_CHECK_NO_THROW(connect(address, {text, ""}).remove("w"));
    const Variable inherited("ROOST_TOKEN", text);
    BOOST_CHECK_NO_THROW(connect(address, {.ca = ""}).remove("w"));
  }
  for (const std::string& text : {token + '\0', token + "\nx", token + "\u00E9"}) {
    CHECK_FAILS(connect(address, {text}), invalid, "printable ASCII");
    CHECK_FAILS(
        check_server_options({.socket = path("new"), .listen = "127.0.0.1:0", .token = text}),
        invalid, "printable ASCII");
  }
}

BOOST_AUTO_TEST_CASE(localhost_is_one_address) {
  listen("", "localhost:0");
  BOOST_CHECK_NO_THROW(reach("127.0.0.1").remove("w"));
  protocol::HostPort six{"::1", protocol::HostPort::parse(server->tcp_address()).port};
  kj::AutoCloseFd other;
  try {
    other = protocol::listen_tcp(six);
  } catch (const Error&) {
    return;  // This machine has no IPv6.
  }
  BOOST_CHECK_NO_THROW(reach("localhost").remove("w"));
  BOOST_TEST(accept(other.get(), nullptr, nullptr) == -1);
}

BOOST_AUTO_TEST_CASE(a_client_logs_in_again_after_a_restart) {
  const std::string address = server->tcp_address();
  const Client distant = reach("127.0.0.1");
  listen("", address);
  BOOST_CHECK_NO_THROW(distant.remove("w"));
  serve({.listen = address, .token = token + "2"});
  CHECK_FAILS(distant.remove("w"), denied, "token is wrong");
  server.reset();
  CHECK_FAILS(distant.remove("w"), unavailable, address);
}

BOOST_AUTO_TEST_CASE(a_stranger_can_do_nothing_and_has_one_guess) {
  RawPeer peer(dial(*server));
  check_says(peer.put([](auto) {}), "denied: call `login`");
  check_says(peer.upload(1, mib, 0, ""), "denied: call `login`");
  check_says(peer.ask("login", {{"token", ""}}), "denied: the token is wrong");
  check_says(peer.ask("login", {{"token", token.c_str()}}), "denied: the token is wrong");
  check_says(peer.put([](auto) {}), "denied");
  BOOST_CHECK(node->idle());
}

BOOST_AUTO_TEST_CASE(a_stranger_may_send_little) {
  RawPeer large(dial(*server));
  large.write(header({0, 2000}));
  check_says(large.answer(), "denied: too much was sent");

  RawPeer chatty(dial(*server));
  int calls = 0;
  while (chatty.ask("discard").starts_with("denied: call")) ++calls;
  BOOST_TEST(calls < 100);
  BOOST_CHECK(chatty.ended());
}

BOOST_AUTO_TEST_CASE(strangers_make_way_and_run_out_of_time) {
  serve({.listen = "127.0.0.1:0", .token = token, .login_time = Seconds(600)});
  const Client early = reach("127.0.0.1");
  std::list<RawPeer> strangers;
  while (strangers.size() < Limits::strangers) strangers.emplace_back(dial(*server));
  BOOST_CHECK_NO_THROW(reach("127.0.0.1").remove("w"));
  BOOST_CHECK(strangers.front().ended());
  BOOST_TEST(strangers.back().ask("login", {{"token", token.c_str()}}) == "ok");
  BOOST_CHECK_NO_THROW(early.remove("w"));

  serve({.listen = "127.0.0.1:0", .token = token, .login_time = Seconds(0.5)});
  RawPeer member(dial(*server));
  BOOST_TEST(member.ask("login", {{"token", token.c_str()}}) == "ok");
  BOOST_CHECK(RawPeer(dial(*server)).ended());
  BOOST_TEST(member.ask("discard") == "ok");
}

BOOST_AUTO_TEST_CASE(no_memory_is_shared_over_tcp) {
  RawPeer peer(dial(*server));
  BOOST_TEST(peer.ask("login", {{"token", token.c_str()}}) == "ok");
  check_says(peer.ask("share"), "unsupported: memory is shared only");
  check_says(peer.ask("findGpu"), "unsupported: GPU memory is shared only");
  peer.write(peer.call("put", [](capnp::DynamicStruct::Builder params) {
    params.as<Roost::PutParams>().initValue().initGpuTensor().initHandle(64);
  }));
  check_says(peer.answer(), "unsupported: GPU memory is shared only");
  peer.write(peer.call("get", [](capnp::DynamicStruct::Builder params) {
    params.as<Roost::GetParams>().initOptions().getGpu().setNumber(0);
  }));
  check_says(peer.answer(), "unsupported: GPU memory is shared only");
  BOOST_CHECK(node->idle());
}

BOOST_AUTO_TEST_CASE(unsafe_options_are_refused_before_anything_listens) {
  certify("node");
  certify("other");
  const std::string here = "127.0.0.1:0";
  const std::string pem = path("node.pem");
  const std::string key = path("node.key");
  const auto start = [&](const std::string& address, const std::string& secret,
                         const std::string& tls_cert = "", const std::string& tls_key = "") {
    return RpcServer(client, {.socket = path("new"),
                              .listen = address,
                              .token = secret,
                              .tls_cert = tls_cert,
                              .tls_key = tls_key});
  };
  CHECK_FAILS(start(here, ""), invalid, "--token-file");
  CHECK_FAILS(start(here, "", pem, key), invalid, "--token-file");
  CHECK_FAILS(start(here, std::string(15, 'x')), invalid, "too short");
  CHECK_FAILS(start(here, std::string(1025, 'x')), invalid, "too long");
  CHECK_FAILS(start("0.0.0.0:0", token), invalid, "--tls-cert");
  CHECK_FAILS(start(here, token, pem), invalid, "--tls-key");
  CHECK_FAILS(start("", token, pem, key), invalid, "--listen");
  CHECK_FAILS(start(here, token, path("absent"), key), invalid, "No such file");
  CHECK_FAILS(start(here, token, key, key), invalid, "TLS certificate");
  CHECK_FAILS(start(here, token, pem, path("other.key")), invalid, "other.key");
  CHECK_FAILS(start(server->tcp_address(), token), conflict, "in use");
  BOOST_TEST(!std::filesystem::exists(path("new")));
}

BOOST_AUTO_TEST_CASE(no_name_server_decides_what_is_loopback) {
  for (const char* address : {"127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "localhost:1"}) {
    BOOST_TEST(protocol::HostPort::parse(address).is_loopback());
  }
  for (const char* address :
       {"0.0.0.0:1", "[::]:1", "192.0.2.1:1", "localhost.invalid:1", "127.0.0.1.invalid:1"}) {
    BOOST_TEST(!protocol::HostPort::parse(address).is_loopback());
  }
}

// The resolver reads "127.1" as 127.0.0.1 without a name server. To Roost it is a name like any.
BOOST_AUTO_TEST_CASE(a_host_that_must_be_looked_up_gets_no_token_in_clear) {
  CHECK_FAILS(reach("127.1"), denied, "does not speak TLS");
  certify("node", "", "subjectAltName=DNS:127.1");
  listen("node");
  CHECK_FAILS(reach("127.1"), denied, "not trusted");
  BOOST_CHECK_NO_THROW(reach("127.1", "node").remove("w"));
}

BOOST_AUTO_TEST_CASE(tls_checks_the_chain_and_the_name) {
  certify("root");
  certify("stranger");
  certify("middle", "root");
  certify("named", "middle", "subjectAltName=DNS:localhost");
  certify("numbered", "root", "subjectAltName=IP:127.0.0.1");

  listen("numbered");
  check_transfers(reach("127.0.0.1", "root"));
  CHECK_FAILS(reach("localhost", "root"), denied, "hostname mismatch");
  CHECK_FAILS(reach("127.0.0.1", "stranger"), denied, "not trusted");
  CHECK_FAILS(reach("127.0.0.1", "absent"), invalid, "absent.pem");
  CHECK_FAILS(reach("127.0.0.1"), denied, "needs TLS");

  listen("named");
  CHECK_FAILS(reach("localhost", "root"), denied, "not trusted");
  std::ofstream(path("named.pem"), std::ios::app) << std::ifstream(path("middle.pem")).rdbuf();
  listen("named");
  BOOST_CHECK_NO_THROW(reach("localhost", "root").remove("w"));
  CHECK_FAILS(reach("127.0.0.1", "root"), denied, "IP address mismatch");
  const Variable authority("ROOST_CA", path("root.pem"));
  listen("numbered");
  BOOST_CHECK_NO_THROW(connect(server->tcp_address(), {token}).remove("w"));

  listen();
  CHECK_FAILS(reach("127.0.0.1", "root"), denied, "does not speak TLS");
}

BOOST_AUTO_TEST_CASE(a_common_name_is_not_a_host_name) {
  certify("localhost", "", "subjectAltName=IP:127.0.0.1");
  listen("localhost");
  CHECK_FAILS(reach("localhost", "localhost"), denied, "hostname mismatch");
}

BOOST_AUTO_TEST_CASE(a_certificate_that_is_no_authority_vouches_only_for_itself) {
  certify("node", "", "subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE");
  certify("child", "node", "subjectAltName=IP:127.0.0.1");
  listen("node");
  BOOST_CHECK_NO_THROW(reach("127.0.0.1", "node").remove("w"));
  listen("child");
  CHECK_FAILS(reach("127.0.0.1", "node"), denied, "not trusted");
}

BOOST_AUTO_TEST_CASE(a_tls_peer_that_goes_in_mid_transfer_raises_no_signal) {
  const auto handler = std::signal(SIGPIPE, SIG_DFL);
  certify("node", "", "subjectAltName=IP:127.0.0.1");
  listen("node");
  const Client distant = reach("127.0.0.1", "node");
  std::vector<std::future<Version>> writes(8);
  for (auto& write : writes) write = distant.async(Put{"w", Tensor(DType::uint8, {16 * mib})});
  node->next();
  server.reset();
  for (auto& write : writes) CHECK_FAILS(write.get(), unavailable, "127.0.0.1");
  std::signal(SIGPIPE, handler);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
