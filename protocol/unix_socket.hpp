// Opens Unix sockets that only this user can reach, or that only this user can have made.
#pragma once

#include <kj/io.h>
#include <sys/stat.h>

#include <string>

namespace roost::protocol {

/// A non-blocking listening socket of mode 0600, and its name in the file system.
class UnixListener {
 public:
  explicit UnixListener(const std::string& path);
  UnixListener(const UnixListener&) = delete;
  UnixListener& operator=(const UnixListener&) = delete;

  /// Removes the name, unless another file has taken it.
  ~UnixListener();

  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  kj::AutoCloseFd socket_;
  std::string absolute_path_;
  struct stat file_ {};
};

/// Throws what `UnixListener` would for a path that is bad or taken, and does not listen.
void check_socket_is_free(const std::string& path);

/// A non-blocking socket. Throws `unavailable` if nothing listens, `denied` if another user does.
kj::AutoCloseFd connect_unix(const std::string& path);

/// `path` made absolute where a socket's address has room, so that it survives a `chdir`.
std::string anchor_socket_path(const std::string& path);

/// Takes over what a system call returned. Throws `exhausted` if that is a failure to make `what`.
kj::AutoCloseFd own_descriptor(int fd, const char* what);

}  // namespace roost::protocol
