target_sources(roost_tests PRIVATE devices.cpp reference.cpp)
target_link_libraries(roost_tests PRIVATE PkgConfig::highway)
# The reference loops are most of the tests' running time.
set_source_files_properties(reference.cpp TARGET_DIRECTORY roost_tests
  PROPERTIES COMPILE_OPTIONS -O2)

target_sources(roost_tests PRIVATE
  kernel_case.cpp kernel_cases.cpp kernel_reference.cpp random_loop.cpp window_chains.cpp)
set_source_files_properties(kernel_case.cpp kernel_reference.cpp TARGET_DIRECTORY roost_tests
  PROPERTIES COMPILE_OPTIONS -O1)
