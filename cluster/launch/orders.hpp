// What the launcher tells its agent on a host, and what that answers. Both travel as JSON.
#pragma once

#include <map>

#include "cluster/launch/plan.hpp"

namespace roost::cluster::launch {

enum class Verb : std::uint8_t {
  inspect,  ///< Changes nothing. It waits a moment for the named processes to serve.
  prepare,  ///< Makes the host's folder, measures the machine and picks ports.
  start,
  stop,
};

struct Order {
  Verb verb = Verb::inspect;
  /// Of processes.
  Strings names;
  /// For `start`: the certificates and the token, by their paths in the host's folder.
  std::map<std::string, std::string> secrets;
  Plan plan;
  std::size_t host = 0;
};

struct ProcessReport {
  std::string name;
  /// 0 if it does not run.
  std::int64_t pid = 0;
  /// By a signal.
  bool is_paused = false;
  bool is_serving = false;
  /// A node's Unix socket, and what it answered there.
  std::string address;
  std::optional<Nodes> view;
  /// Of a named process that does not serve.
  std::string log_end;
};

struct Report {
  /// If the order failed, or the host could not be reached.
  std::string failure;
  ErrorKind failure_kind = ErrorKind::unavailable;
  std::vector<ProcessReport> processes;
  /// With what `prepare` has filled in.
  Host host;

  [[nodiscard]] const ProcessReport* find(std::string_view name) const {
    for (const ProcessReport& process : processes) {
      if (process.name == name) return &process;
    }
    return nullptr;
  }
};

/// Begins the line of a report, since a login shell may print things of its own.
inline constexpr std::string_view report_mark = "\nroost-report ";

/// One line, of a `Plan`, an `Order` or a `Report`.
template <class T>
std::string encode(const T& value);

/// Throws `invalid`, and calls the text `what`.
template <class T>
T decode(std::string_view text, std::string_view what);

}  // namespace roost::cluster::launch
