target_sources(roost_tests PRIVATE batching_test.cpp coordinator_test.cpp)
