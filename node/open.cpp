// Starts an embedded node.
#include "actors/engine.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "device/open_devices.hpp"
#include "roost/roost.hpp"

namespace roost {

Client open(const std::string& data, const OpenOptions& options) {
  if (data != ":memory:") {
    fail(ErrorKind::unsupported,
         R"(cannot keep data in {}: this version holds data in memory only; use ":memory:")",
         quote(data));
  }
  return Client(start_engine(open_devices(options.devices, options.device_memory)));
}

}  // namespace roost
