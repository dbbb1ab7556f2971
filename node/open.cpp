// Starts an embedded node.
#include "node/open.hpp"

#include "actors/engine.hpp"
#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/text.hpp"
#include "device/open_devices.hpp"

namespace roost {

Client open(const std::string& data, const OpenOptions& options) {
  return open(data, options, Log());
}

Client open(const std::string& data, const OpenOptions& options, const Log& /*log*/) {
  if (data.empty()) invalid(R"(the data folder's name is empty; name one, or use ":memory:")");
  auto devices = open_devices(options.devices, options.device_memory);
  const std::size_t host_bytes = options.host_memory.value_or(usable_memory_bytes() / 5 * 2);
  if (data == ":memory:") return Client(start_engine(std::move(devices), host_bytes, nullptr));
  try {
    return Client(start_engine(std::move(devices), host_bytes, std::make_unique<Disk>(data)));
  } catch (const std::filesystem::filesystem_error& error) {
    const bool is_denied = error.code() == std::errc::permission_denied;
    fail(is_denied ? ErrorKind::denied : ErrorKind::invalid, "cannot open {}: {}", quote(data),
         error.code().message());
  } catch (const Error& error) {
    fail(error.kind(), "cannot open {}: {}", quote(data), error.what());
  }
}

}  // namespace roost
