target_sources(roost_tests PRIVATE indexing_test.cpp)
