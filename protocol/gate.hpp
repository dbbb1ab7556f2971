// Decides who gets in: checks tokens, and bounds the connections on either side of that check.
#pragma once

#include <array>
#include <cstddef>
#include <list>
#include <memory>
#include <string_view>

#include "protocol/socket_stream.hpp"

namespace roost::protocol {

/// The most connections on each side of a gate.
struct Capacity {
  std::size_t admitted = 0;
  std::size_t strangers = 0;

  /// As much as the process's limit on descriptors allows. Throws `exhausted` if that is none.
  static Capacity up_to(std::size_t connections);
};

class Gate {
 public:
  /// One connection's standing, from when it is accepted until its socket is closed. It starts as a
  /// stranger, and is hung up on if it stays one for too long, or is the oldest of too many.
  class Pass {
   public:
    Pass(Gate& gate, SocketStream& socket);
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass();

    /// Throws `overloaded` if the server is full.
    void admit();

    /// As `admit`; throws `denied` if this is not the server's token.
    void admit(std::string_view token);

    [[nodiscard]] bool admitted() const { return admitted_; }

   private:
    void turn_away();

    Gate& gate_;
    kj::AutoCloseFd socket_;
    kj::Promise<void> timer_;
    bool admitted_ = false;
  };

  Gate(std::string_view token, Seconds login_time, Capacity capacity);

  [[nodiscard]] std::size_t admitted() const { return admitted_; }

 private:
  using Digest = std::array<unsigned char, 32>;
  static Digest digest(std::string_view token);

  Digest token_;
  Seconds login_time_;
  Capacity capacity_;
  std::size_t admitted_ = 0;
  std::list<Pass*> strangers_;  // Oldest first.
};

}  // namespace roost::protocol
