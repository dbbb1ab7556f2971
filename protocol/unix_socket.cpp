// Opens Unix sockets that only this user can reach, or that only this user can have made.
#include "protocol/unix_socket.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <thread>

#include "core/fail.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "protocol/server.hpp"

namespace roost {

std::string default_socket_path() {
  const auto folder_in = [](const char* variable) -> std::string {
    const char* value = secure_getenv(variable);
    return value != nullptr && value[0] == '/' ? value : "";
  };
  const std::filesystem::path runtime = folder_in("XDG_RUNTIME_DIR");
  if (!runtime.empty()) return runtime / "roost/roost.sock";
  const std::filesystem::path temporary = folder_in("TMPDIR");
  return (temporary.empty() ? "/tmp" : temporary) / fmt::format("roost-{}/roost.sock", geteuid());
}

namespace protocol {
namespace {

constexpr std::size_t path_bytes = sizeof(sockaddr_un::sun_path) - 1;

[[noreturn]] void fail_on(const char* action, const std::string& path, ErrorKind kind) {
  const int code = errno;
  fail(code == EACCES || code == EPERM ? ErrorKind::denied : kind, "cannot {} {}: {}", action,
       quote(path), std::system_category().message(code));
}

class Address {
 public:
  explicit Address(const std::string& path) {
    if (path.empty()) invalid("the socket path is empty");
    if (path.find('\0') != std::string::npos) invalid("the socket path {} holds NUL", quote(path));
    if (path.size() > path_bytes) {
      invalid("the socket path {} is too long: it has {} bytes, and the limit is {}", quote(path),
              path.size(), path_bytes);
    }
    path.copy(address_.sun_path, path_bytes);
  }

  [[nodiscard]] bool bind(int fd) const { return ::bind(fd, raw(), sizeof address_) == 0; }
  [[nodiscard]] bool connect(int fd) const { return ::connect(fd, raw(), sizeof address_) == 0; }

 private:
  [[nodiscard]] const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&address_); }

  sockaddr_un address_{.sun_family = AF_UNIX};
};

kj::AutoCloseFd new_socket() {
  return own_descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "a socket");
}

// Of two servers that start together, one could take the other's new socket for a stale one.
kj::AutoCloseFd lock_folder(const std::string& folder) {
  kj::AutoCloseFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock.get() < 0) fail_on("put a socket in", folder, ErrorKind::invalid);
  for (int tries = 0; flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries) {
    if (tries == 200) fail(ErrorKind::overloaded, "another process has locked {}", quote(folder));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return lock;
}

void remove_if_stale(const std::string& path, const Address& address) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) {
    fail(ErrorKind::conflict, "{} exists and is not a socket", quote(path));
  }
  const kj::AutoCloseFd probe = new_socket();
  if (address.connect(probe.get()) || errno == EAGAIN) {
    fail(ErrorKind::conflict, "a server is already listening on {}", quote(path));
  }
  if (errno != ECONNREFUSED || unlink(path.c_str()) != 0) {
    fail_on("replace the socket", path, ErrorKind::conflict);
  }
}

// The path stays free for as long as the result is kept.
kj::AutoCloseFd claim(const std::string& path) {
  const Address address(path);
  const std::string folder = std::filesystem::absolute(path).parent_path();
  if (path == default_socket_path()) claim_private_folder(folder);
  kj::AutoCloseFd lock = lock_folder(folder);
  remove_if_stale(path, address);
  return lock;
}

}  // namespace

void check_socket_is_free(const std::string& path) {
  claim(path);
}

kj::AutoCloseFd own_descriptor(int fd, const char* what) {
  if (fd >= 0) return kj::AutoCloseFd(fd);
  fail(ErrorKind::exhausted, "cannot make {}: {}", what, std::system_category().message(errno));
}

UnixListener::UnixListener(const std::string& path) : socket_(new_socket()) {
  const kj::AutoCloseFd lock = claim(path);
  absolute_path_ = std::filesystem::absolute(path);
  // Linux makes the file with the mode of the unbound socket, so it is never any wider.
  if (fchmod(fd(), 0600) != 0 || !Address(path).bind(fd()) || listen(fd(), SOMAXCONN) != 0 ||
      lstat(path.c_str(), &file_) != 0) {
    fail_on("listen on", path, ErrorKind::invalid);
  }
}

UnixListener::~UnixListener() {
  struct stat now {};
  if (lstat(absolute_path_.c_str(), &now) == 0 && now.st_dev == file_.st_dev &&
      now.st_ino == file_.st_ino) {
    unlink(absolute_path_.c_str());
  }
}

kj::AutoCloseFd connect_unix(const std::string& path) {
  kj::AutoCloseFd socket = new_socket();
  ucred peer{};
  socklen_t size = sizeof peer;
  if (!Address(path).connect(socket.get()) ||
      getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    fail_on("reach a node at", path,
            errno == EAGAIN ? ErrorKind::overloaded : ErrorKind::unavailable);
  }
  if (peer.uid != geteuid()) {
    fail(ErrorKind::denied, "the server at {} belongs to user {}, not to this user ({})",
         quote(path), peer.uid, geteuid());
  }
  return socket;
}

std::string anchor_socket_path(const std::string& path) {
  std::error_code failed;
  const std::string absolute = std::filesystem::absolute(path, failed);
  return failed || absolute.size() > path_bytes ? path : absolute;
}

}  // namespace protocol
}  // namespace roost
