// Memory that a client and its server both map, through which chunks pass instead of the socket.
//
// Each side only ever copies in and out of it, so nothing that a peer does to it later reaches a
// tensor. It is small and used again and again, so it stays in the cache and is faulted in once.
#pragma once

#include <kj/io.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace roost::protocol {

class Window {
 public:
  static constexpr std::size_t bytes = std::size_t{4} << 20;

  /// A larger value is faster through the window than in its message.
  static constexpr std::size_t worthwhile_bytes = std::size_t{256} << 10;

  /// A memfd whose size is sealed. Throws `exhausted`.
  static kj::AutoCloseFd new_file();

  /// Throws `invalid` unless `file` is such a memfd: one that shrank would crash this process.
  explicit Window(int file);

  /// Throws `invalid` if that is not inside the window.
  [[nodiscard]] std::span<std::byte> part(std::uint64_t at, std::uint64_t size) const;

 private:
  std::shared_ptr<void> memory_;
};

}  // namespace roost::protocol
