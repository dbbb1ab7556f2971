// Memory that a client and its server both map.
#include "protocol/window.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/fail.hpp"

namespace roost::protocol {
namespace {

[[noreturn]] void fail_to_share() {
  fail(ErrorKind::exhausted, "cannot share memory: {}", std::system_category().message(errno));
}

}  // namespace

kj::AutoCloseFd Window::new_file() {
  kj::AutoCloseFd file(memfd_create("roost-window", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (file.get() < 0 || ftruncate(file.get(), bytes) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    fail_to_share();
  }
  return file;
}

Window::Window(int file) {
  const int seals = fcntl(file, F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file, &status) != 0 ||
      status.st_size != bytes) {
    invalid("a window must be a sealed memfd of {} bytes", bytes);
  }
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) fail_to_share();
  memory_ = {memory, [](void* mapped) { munmap(mapped, bytes); }};
}

std::span<std::byte> Window::part(std::uint64_t at, std::uint64_t size) const {
  if (at > bytes || size > bytes - at) {
    invalid("{} bytes at {} do not lie within the window's {}", size, at, bytes);
  }
  return {static_cast<std::byte*>(memory_.get()) + at, size};
}

}  // namespace roost::protocol
