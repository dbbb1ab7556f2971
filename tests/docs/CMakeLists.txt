# The examples of docs/cpp.md as one program, which sees only the public headers.
set(page ${PROJECT_SOURCE_DIR}/docs/cpp.md)
add_custom_command(OUTPUT examples.cpp
  COMMAND awk -f ${CMAKE_CURRENT_SOURCE_DIR}/examples.awk ${page} > examples.cpp
  DEPENDS examples.awk ${page} VERBATIM)
add_executable(roost_docs ${CMAKE_CURRENT_BINARY_DIR}/examples.cpp)
target_compile_options(roost_docs PRIVATE -O0 -UNDEBUG)
target_link_libraries(roost_docs PRIVATE roost::roost)
add_test(NAME roost_docs COMMAND roost_docs)
