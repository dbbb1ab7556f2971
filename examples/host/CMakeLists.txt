# A project of its own. With Roost installed: cmake -B build && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(host LANGUAGES CXX)

find_package(roost 0.1 REQUIRED)
find_package(spdlog REQUIRED)

add_executable(roost_example_host main.cpp process_state.cpp)
target_link_libraries(roost_example_host PRIVATE roost::roost spdlog::spdlog ${CMAKE_DL_LIBS})
