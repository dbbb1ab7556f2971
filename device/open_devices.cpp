// Turns device names into devices, loading the CUDA module only where it can work.
#include "device/open_devices.hpp"

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "device/cpu/cpu_device.hpp"
#include "device/deferred/deferred_device.hpp"
#include "device/load_cuda.hpp"

namespace roost {
namespace {

struct DeviceName {
  std::string kind;
  int index = 0;

  bool operator==(const DeviceName&) const = default;
};

DeviceName parse(const std::string& name) {
  const std::size_t colon = name.find(':');
  DeviceName parsed{name.substr(0, colon)};
  bool valid = parsed.kind == "cpu" || parsed.kind == "cuda" || parsed.kind == "deferred";
  if (colon != std::string::npos) {
    const char* end = name.data() + name.size();
    const auto result = std::from_chars(name.data() + colon + 1, end, parsed.index);
    valid = valid && result.ec == std::errc{} && result.ptr == end && parsed.index >= 0;
  }
  if (!valid) invalid("unknown device {}; use cpu:N or cuda:N", quote(name));
  return parsed;
}

}  // namespace

std::vector<std::string> gpu_names() {
  std::vector<std::string> names;
  if (!has_gpu_driver()) return names;
  try {
    const int count = cuda_module().count();
    for (int index = 0; index < count; ++index) names.push_back(fmt::format("cuda:{}", index));
  } catch (const Error& error) {
    // Falling back in silence would look like a very slow GPU.
    fmt::print(stderr, "roost: not using the GPU: {}\n", error.what());
  }
  return names;
}

std::vector<std::unique_ptr<Device>> open_devices(std::vector<std::string> names,
                                                  std::optional<std::uint64_t> budget_bytes) {
  if (names.empty()) names = gpu_names();
  if (names.empty()) names = {"cpu:0"};
  std::vector<DeviceName> parsed;
  std::ranges::transform(names, std::back_inserter(parsed), parse);

  std::vector<std::unique_ptr<Device>> devices;
  for (const DeviceName& name : parsed) {
    const DeviceOptions options{
        fmt::format("{}:{}", name.kind, name.index), name.index,
        static_cast<int>(std::ranges::count(parsed, name.kind, &DeviceName::kind)), budget_bytes};
    if (std::ranges::count(parsed, name) > 1) invalid("device {} is named twice", options.name);
    if (name.kind == "cuda") {
      try {
        devices.push_back(cuda_module().open(options));
      } catch (const Error& error) {
        fail(error.kind(), "cannot open {}: {}", options.name, error.what());
      }
    } else {
      devices.push_back(name.kind == "cpu" ? open_cpu(options) : open_deferred(options));
    }
  }
  return devices;
}

}  // namespace roost
