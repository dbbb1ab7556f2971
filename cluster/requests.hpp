// What a member does to whole requests on their way to an engine.
#pragma once

#include "roost/request.hpp"

namespace roost::cluster {

/// The same request for an object of another name.
Request renamed(Request request, const std::string& name);

std::size_t tensor_bytes(const Request& request);

/// Copies what the request borrows, and brings what lies on a GPU to the host.
void make_own(Request& request);

}  // namespace roost::cluster
