// The server's socket, and its manners inside a host process.
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "tests/protocol/support.hpp"

namespace roost::test {
namespace {

namespace fs = std::filesystem;

int bound_socket(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  BOOST_REQUIRE(bind(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
  return fd;
}

int mode_of(const fs::path& path) {
  return static_cast<int>(fs::status(path).permissions());
}

bool is_root() {
  return geteuid() == 0;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(rpc_server, Scripted)

BOOST_AUTO_TEST_CASE(the_socket_is_private_whatever_the_umask_and_goes_with_the_server) {
  const mode_t before = umask(0);
  serve();
  BOOST_TEST(umask(before) == 0U);
  BOOST_TEST(mode_of(path()) == 0600);
  BOOST_TEST(server->address() == "unix:" + path());
  server.reset();
  BOOST_TEST(fs::is_empty(path("")));
}

BOOST_AUTO_TEST_CASE(only_a_stale_socket_is_replaced) {
  CHECK_FAILS(RpcServer(client, {path()}), conflict, "already listening");
  BOOST_CHECK_NO_THROW(connect(server->address()).remove("w"));

  std::ofstream(path("file")) << "precious";
  CHECK_FAILS(RpcServer(client, {path("file")}), conflict, "not a socket");
  BOOST_TEST(fs::file_size(path("file")) == 8U);

  close(bound_socket(path("stale")));
  fs::create_symlink(path("stale"), path("link"));
  CHECK_FAILS(RpcServer(client, {path("link")}), conflict, "not a socket");
  const RpcServer relay(client, {path("stale")});
  BOOST_CHECK_NO_THROW(connect(relay.address()).remove("w"));
}

BOOST_AUTO_TEST_CASE(a_server_does_not_remove_its_successors_socket) {
  fs::remove(path());
  const RpcServer successor(Client(node), {path()});
  server.reset();
  BOOST_CHECK_NO_THROW(client.remove("w"));
}

BOOST_AUTO_TEST_CASE(impossible_paths_are_invalid) {
  CHECK_FAILS(RpcServer(client, {path(std::string(200, 'x'))}), invalid, "the limit is 107");
  CHECK_FAILS(RpcServer(client, {path("missing/s")}), invalid, "missing");
}

BOOST_AUTO_TEST_CASE(the_default_socket_lies_in_a_private_folder) {
  const Variable temporary("TMPDIR", path(""));
  for (const auto& runtime : {std::optional(path("")), std::optional<std::string>()}) {
    const Variable variable("XDG_RUNTIME_DIR", runtime);
    const std::string folder = path(runtime ? "roost" : "roost-" + std::to_string(geteuid()));
    BOOST_REQUIRE(default_socket_path() == folder + "/roost.sock");
    {
      const RpcServer local((Client(node)));
      BOOST_TEST(mode_of(folder) == 0700);
      BOOST_CHECK_NO_THROW(connect().remove("w"));
    }
    fs::permissions(folder, fs::perms::all);
    CHECK_FAILS(RpcServer(Client(node)), denied, "0700");
  }
}

BOOST_AUTO_TEST_CASE(another_users_server_is_denied,
                     *boost::unit_test::precondition([](auto) { return is_root(); })) {
  // A socket's peer credentials are those of the process that called `listen`.
  const int fd = bound_socket(path("theirs"));
  const pid_t child = fork();
  if (child == 0) _exit(setuid(65534) == 0 && listen(fd, 1) == 0 ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  BOOST_REQUIRE(status == 0);
  CHECK_FAILS(connect("unix:" + path("theirs")), denied, "user 65534");
  close(fd);
}

BOOST_AUTO_TEST_CASE(the_hosts_signals_are_left_alone) {
  const auto handler = std::signal(SIGPIPE, SIG_DFL);
  sigset_t before;
  sigset_t after;
  pthread_sigmask(SIG_SETMASK, nullptr, &before);
  serve();
  connect(server->address()).remove("w");
  pthread_sigmask(SIG_SETMASK, nullptr, &after);
  for (int number = 1; number < SIGRTMIN; ++number) {
    BOOST_TEST(sigismember(&before, number) == sigismember(&after, number));
  }
  BOOST_CHECK(std::signal(SIGPIPE, handler) == SIG_DFL);

  // A host that waits for SIGTERM on a thread of its own must be the one to get it.
  client.submit(List{}, [](const Reply&) {});
  node->next().done(Names{});
  for (const auto& task : fs::directory_iterator("/proc/self/task")) {
    std::string line;
    std::ifstream status(task.path() / "status");
    std::getline(status, line);
    if (!line.ends_with("roost-server") && !line.ends_with("roost-client")) continue;
    while (std::getline(status, line) && !line.starts_with("SigBlk:")) {
    }
    if (status) BOOST_TEST((std::stoull(line.substr(7), nullptr, 16) >> (SIGTERM - 1) & 1) == 1U);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
