// Looks a name up among a run's bindings.
#pragma once

#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/execution.hpp"

namespace roost::graph {

/// Throws `not_found`, or `conflict` if the object is of another `kind`.
inline const SharedRecord& bound(const Bindings& bindings, const std::string& name,
                                 std::optional<ObjectKind> kind = {}) {
  const auto found = bindings.find(name);
  if (found == bindings.end()) {
    fail(ErrorKind::not_found, "there is no object named {}", quote(name));
  }
  if (kind && found->second->kind != *kind) {
    fail(ErrorKind::conflict, "{} is a {}, not a {}", quote(name), to_string(found->second->kind),
         to_string(*kind));
  }
  return found->second;
}

}  // namespace roost::graph
