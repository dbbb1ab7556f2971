// Asserts that a call fails with a given kind and names its cause.
#pragma once

#include <boost/test/unit_test.hpp>
#include <functional>
#include <string>

#include "roost/error.hpp"

namespace roost::test {

inline boost::test_tools::assertion_result fails(const std::function<void()>& call, ErrorKind kind,
                                                 const std::string& naming) {
  boost::test_tools::assertion_result result(false);
  try {
    call();
    result.message() << "it succeeded";
  } catch (const Error& error) {
    result = error.kind() == kind && std::string(error.what()).find(naming) != std::string::npos;
    result.message() << "it failed with " << to_string(error.kind()) << ": " << error.what();
  }
  return result;
}

}  // namespace roost::test

#define CHECK_FAILS(expression, kind, naming) \
  BOOST_CHECK(::roost::test::fails([&] { (void)(expression); }, ::roost::ErrorKind::kind, naming))
