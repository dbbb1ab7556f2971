// What this machine is called.
#pragma once

#include <string>

namespace roost {

std::string this_host_name();

}  // namespace roost
