// What is true of whole classes of requests.
#pragma once

#include <string>

#include "roost/request.hpp"

namespace roost {

template <class... Kinds>
bool is_any_of(const Request& request) {
  return (std::holds_alternative<Kinds>(request) || ...);
}

/// The run that a request asks for, or asks about; null for the other kinds.
inline const Run* run_in(const Request& request) {
  const auto* explain = std::get_if<Explain>(&request);
  return explain != nullptr ? &explain->run : std::get_if<Run>(&request);
}

/// The object that a request is about; empty if it is about the node, or brings its own graph.
inline const std::string& name_in(const Request& request) {
  static const std::string none;
  if (const Run* run = run_in(request)) {
    const auto* stored = std::get_if<std::string>(&run->graph);
    return stored != nullptr ? *stored : none;
  }
  return std::visit(
      [](const auto& asked) -> const std::string& {
        if constexpr (requires { asked.name; }) {
          return asked.name;
        } else {
          return none;
        }
      },
      request);
}

/// Whether it changes what a name stands for.
inline bool binds_name(const Request& request) {
  return is_any_of<Put, Delete, CreateTable, CreateRing, PutGraph>(request);
}

inline bool writes_rows(const Request& request) {
  return is_any_of<Upsert, Update, DeleteRows, Append>(request);
}

inline bool is_for_stream(const Request& request) {
  return is_any_of<OpenStream, PushStream, CloseStream>(request);
}

/// Asks for all rows of a ring, or at most the `last` so many. Throws `invalid`.
Get read_ring(std::string name, std::optional<std::int64_t> last);

}  // namespace roost
