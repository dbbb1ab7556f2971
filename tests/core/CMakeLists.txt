target_sources(roost_tests PRIVATE tensor_test.cpp)
