// What this machine is called.
#include "core/machine.hpp"

#include <unistd.h>

#include <array>
#include <climits>

namespace roost {

std::string this_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

}  // namespace roost
