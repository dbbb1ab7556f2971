# It needs no etcd. Unlike other tests it runs for longer than it compiles, so it is optimised.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(roost_simulation ../../main.cpp ${sources})
target_link_libraries(roost_simulation PRIVATE roost_internal Boost::unit_test_framework)
target_compile_options(roost_simulation PRIVATE -O1)
add_test(NAME roost_simulation COMMAND roost_simulation --report_level=short)
