// Runs a test on every kind of device.
#include "tests/support/devices.hpp"

#include <hwy/targets.h>

#include <cstdlib>

#include "device/open_devices.hpp"

namespace roost::test {

boost::unit_test::decorator::precondition needs(const std::string& device) {
  return boost::unit_test::precondition([device](boost::unit_test::test_unit_id) {
    const char* chosen = std::getenv("ROOST_TEST_DEVICES");
    // A GPU that is asked for by name must be there, so that a broken module fails the tests.
    boost::test_tools::assertion_result result(
        chosen != nullptr ? std::string(chosen).find(device) != std::string::npos
                          : !device.starts_with("cuda") || !gpu_names().empty());
    result.message() << "no " << device;
    return result;
  });
}

void with_each_variant(const std::string& device, void (*body)(const std::string&)) {
  body(device);
  if (!device.starts_with("cpu")) return;
  const std::int64_t supported = hwy::SupportedTargets();
  const std::int64_t best = supported & -supported;
  for (const std::int64_t target : {HWY_AVX3, HWY_AVX2, HWY_SSE4}) {
    if ((supported & target) == 0 || target == best) continue;
    const auto restore = [](void*) { hwy::SetSupportedTargetsForTest(0); };
    const std::unique_ptr<void, decltype(restore)> guard(&body, restore);
    hwy::SetSupportedTargetsForTest(target);
    BOOST_TEST_CONTEXT("with " << hwy::TargetName(target)) {
      body(device);
    }
  }
}

}  // namespace roost::test
