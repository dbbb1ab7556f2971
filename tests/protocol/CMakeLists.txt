target_sources(roost_tests PRIVATE remote_test.cpp)
target_link_libraries(roost_tests PRIVATE roost_schema)
