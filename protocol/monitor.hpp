// Counts and times what a server answers, and logs the failures that its operator must hear of.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <utility>

#include "core/log.hpp"
#include "roost/client.hpp"

namespace roost::protocol {

/// Both are constants of the program, so that no client can add to a server's meters.
struct Method {
  std::string_view name;
  std::string_view protocol;  ///< "rpc" or "http"

  auto operator<=>(const Method&) const = default;
};

struct Meter {
  static constexpr std::array bounds_seconds{25e-6, 50e-6, 1e-4,  25e-5, 5e-4, 1e-3, 25e-4,
                                             5e-3,  0.01,  0.025, 0.05,  0.1,  0.25, 0.5,
                                             1.0,   2.5,   5.0,   10.0,  60.0};

  std::uint64_t successes = 0;
  std::map<ErrorKind, std::uint64_t> failures;
  /// The calls that took up to each bound and more than the one before, and then the rest.
  std::array<std::uint64_t, bounds_seconds.size() + 1> durations{};
  double seconds = 0;
};

/// Only the server's thread uses it, so counting takes no lock.
class Monitor {
 public:
  struct Counts {
    std::map<Method, Meter> meters;
    std::map<std::string_view, std::uint64_t> refusals;  ///< By protocol.
  };

  explicit Monitor(Log log) : log_(std::move(log)) {}

  /// `error` is null for a call that succeeded.
  void answered(Method method, Deadline start, const Error* error);

  /// The client on `socket` was not let in.
  void refused(std::string_view protocol, int socket, const Error& error);

  [[nodiscard]] const Counts& counts() const { return counts_; }
  [[nodiscard]] const Log& log() const { return log_; }

 private:
  Log log_;
  Counts counts_;
};

}  // namespace roost::protocol
