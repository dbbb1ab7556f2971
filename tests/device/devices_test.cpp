// Opening devices, their copies, and what the deferring device catches.
#include "tests/support/devices.hpp"

#include <unistd.h>

#include <array>
#include <cstring>

#include "device/open_devices.hpp"
#include "tests/support/errors.hpp"

namespace roost::test {

BOOST_AUTO_TEST_SUITE(devices)

BOOST_AUTO_TEST_CASE(bad_names_are_refused) {
  CHECK_FAILS(open_devices({"gpu:0"}), invalid, "gpu:0");
  CHECK_FAILS(open_devices({"cpu:-1"}), invalid, "cpu:-1");
  CHECK_FAILS(open_devices({"cpu:0x"}), invalid, "cpu:0x");
  CHECK_FAILS(open_devices({"cpu", "cpu:0"}), invalid, "twice");
  CHECK_FAILS(open_devices({"cuda:999"}), unavailable, "cuda:999");
}

ON_EVERY_DEVICE(an_upload_takes_the_values_at_the_time_of_the_call) {
  const auto opened = std::move(open_devices({device})[0]);
  const Device::Scope scope(*opened);
  // Longer than a GPU's staging ring.
  std::vector<int> values(9'000'001, 7);
  const Buffer buffer = opened->pool().allocate<int>(values.size());
  opened->upload(buffer.data(), values.data(), values.size() * sizeof(int));
  std::memset(values.data(), 0, values.size() * sizeof(int));
  opened->download(values.data(), buffer.data(), values.size() * sizeof(int));
  opened->wait();
  BOOST_TEST(values[0] == 7);
  BOOST_TEST(std::memcmp(values.data(), &values[1], (values.size() - 1) * sizeof(int)) == 0);
}

BOOST_AUTO_TEST_CASE(the_deferring_device_hides_defers_and_poisons) {
  const auto device = std::move(open_devices({"deferred:0"})[0]);
  int value = 42;
  Buffer buffer = device->pool().allocate<int>(1);
  const int* address = buffer.data<int>();
  BOOST_CHECK_THROW(device->upload(buffer.data(), &value, sizeof value), std::logic_error);

  const Device::Scope scope(*device);
  device->upload(buffer.data(), &value, sizeof value);
  device->download(&value, address, sizeof value);
  BOOST_TEST(value == -1);
  device->wait();
  BOOST_TEST(value == 42);

  // The kernel reports the fault that the host would take.
  std::array<int, 2> ends{};
  BOOST_REQUIRE(pipe(ends.data()) == 0);
  BOOST_TEST(write(ends[1], address, sizeof value) == -1);
  for (const int end : ends) close(end);

  buffer = {};
  device->download(&value, address, sizeof value);
  device->wait();
  BOOST_TEST(value == -1);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
