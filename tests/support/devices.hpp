// Runs a test on every kind of device.
#pragma once

#include <boost/test/unit_test.hpp>
#include <functional>
#include <string>

#include "roost/roost.hpp"

namespace roost::test {

/// Skips a test whose device is absent, or is left out of ROOST_TEST_DEVICES.
boost::unit_test::decorator::precondition needs(const std::string& device);

/// Runs `body` once or, for the CPU, once with each instruction set that this processor has.
void with_each_variant(const std::string& device, void (*body)(const std::string&));

inline Client open_on(const std::string& device) {
  return roost::open(":memory:", {.devices = {device}});
}

}  // namespace roost::test

#define ON_DEVICE(name, kind)                                                 \
  BOOST_AUTO_TEST_CASE(name##_on_##kind, *::roost::test::needs(#kind ":0")) { \
    ::roost::test::with_each_variant(#kind ":0", name);                       \
  }

/// The body that follows has the device's name in `device`.
#define ON_EVERY_DEVICE(name)                  \
  static void name(const std::string& device); \
  ON_DEVICE(name, cpu)                         \
  ON_DEVICE(name, deferred)                    \
  ON_DEVICE(name, cuda)                        \
  static void name(const std::string& device)
