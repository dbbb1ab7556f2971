// Carries an `Error` as an RPC exception whose reason is "KIND: MESSAGE".
#pragma once

#include <kj/exception.h>

#include "roost/error.hpp"

namespace roost::protocol {

kj::Exception to_exception(const Error& error);

/// An exception that names no kind came from the transport, and leaves a write in doubt.
Error to_error(const kj::Exception& exception);

/// As `current_error`, for code that reads or builds a message: what Cap'n Proto throws there is
/// `invalid`.
Error current_message_error();

}  // namespace roost::protocol
