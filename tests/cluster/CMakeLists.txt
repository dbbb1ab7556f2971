# A program of its own, since these need etcd and take longer.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /simulation/[^/]*$)
add_executable(roost_cluster_tests ../main.cpp ../support/devices.cpp ${sources})
target_link_libraries(roost_cluster_tests PRIVATE roost_internal Boost::unit_test_framework OpenSSL::SSL
  PkgConfig::highway)
target_compile_options(roost_cluster_tests PRIVATE -O0)
add_test(NAME roost_cluster_tests COMMAND roost_cluster_tests --report_level=short)

add_subdirectory(simulation)
