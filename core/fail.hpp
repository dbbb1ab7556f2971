// Throwing an `Error` with a formatted message, and turning any exception into one.
#pragma once

#include <fmt/core.h>

#include <utility>

#include "roost/error.hpp"

namespace roost {

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void invalid(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::invalid, format, std::forward<Args>(args)...);
}

/// The exception that is being handled, as an `Error`.
Error current_error();

}  // namespace roost
