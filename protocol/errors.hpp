// Carries an `Error` as an RPC exception whose reason is "KIND: MESSAGE".
#pragma once

#include <kj/async.h>

#include <string>

#include "roost/error.hpp"

namespace roost::protocol {

kj::Exception to_exception(const Error& error);

/// An exception that names no kind came from the transport, and leaves a write in doubt.
Error to_error(const kj::Exception& exception);

/// As `current_error`, for code that reads or builds a message: what Cap'n Proto throws there is
/// `invalid`.
Error current_message_error();

/// For a stream whose peer is gone.
kj::Exception disconnected(const std::string& reason);

/// The promise that `body` returns, or one that fails with what it throws. KJ by itself would lose
/// an `Error`'s kind.
template <class Body>
auto guarded(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (...) {
    return to_exception(current_message_error());
  }
}

}  // namespace roost::protocol
