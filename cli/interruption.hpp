// Holds back the signals that end a command, so that it can stop tidily first.
#pragma once

#include <atomic>
#include <csignal>

namespace roost::cli {

/// A signal that comes in this object's life takes effect at its end. A second one does not wait.
class Interruption {
 public:
  Interruption() {
    struct sigaction hold {};
    hold.sa_handler = [](int number) { received = number; };
    hold.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &hold, nullptr);
    sigaction(SIGTERM, &hold, nullptr);
    // nohup asks that this one be ignored.
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &hold, nullptr);
  }
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption() {
    if (pending()) std::raise(received);
  }

  [[nodiscard]] static bool pending() { return received != 0; }

 private:
  static inline std::atomic<int> received = 0;
};

}  // namespace roost::cli
