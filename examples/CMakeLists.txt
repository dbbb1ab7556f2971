add_executable(roost_example_embedded embedded.cpp)
target_link_libraries(roost_example_embedded PRIVATE roost::roost)
add_test(NAME roost_example_embedded COMMAND roost_example_embedded)

add_subdirectory(host)
