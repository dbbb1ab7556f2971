// The one exception type, classed by what the caller should do next.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace roost {

/// After `timeout` or `unavailable` a write may or may not have happened. After any other kind it
/// has not.
enum class ErrorKind : std::uint8_t {
  invalid,      ///< Fix the request.
  not_found,    ///< The name or id does not exist.
  conflict,     ///< The name holds something else, or another version.
  unsupported,  ///< Well formed, but this node cannot do it.
  exhausted,    ///< Free memory or ask for less.
  overloaded,   ///< Retry later.
  timeout,      ///< The deadline passed.
  unavailable,  ///< The node or device is gone.
  denied,       ///< The caller may not do this.
  internal,     ///< A fault in Roost.
};

std::string_view to_string(ErrorKind kind);

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace roost
