target_sources(roost_tests PRIVATE buffer_pool_test.cpp devices_test.cpp search_test.cpp)
target_link_libraries(roost_tests PRIVATE absl::flat_hash_map)
target_sources(roost_tests PRIVATE kernels_test.cpp scalar_test.cpp workers_test.cpp)
target_sources(roost_tests PRIVATE products_test.cpp)
