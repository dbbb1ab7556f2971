# Cap'n Proto's own CMake package fails in a project that does not enable C.
find_program(CAPNP capnp REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(capnp_rpc REQUIRED IMPORTED_TARGET capnp-rpc)

add_custom_command(OUTPUT roost.capnp.c++ roost.capnp.h
  COMMAND ${CAPNP} compile -oc++ --src-prefix=${CMAKE_CURRENT_SOURCE_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/roost.capnp
  DEPENDS roost.capnp VERBATIM)

# The compiled schema. Whatever includes a Cap'n Proto header links this.
add_library(roost_schema OBJECT ${CMAKE_CURRENT_BINARY_DIR}/roost.capnp.c++)
target_include_directories(roost_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(roost_schema PUBLIC PkgConfig::capnp_rpc)

target_sources(roost PRIVATE
  codec.cpp errors.cpp frames.cpp link.cpp loop.cpp remote.cpp server.cpp session.cpp
  socket_stream.cpp unix_socket.cpp)
target_link_libraries(roost PRIVATE roost_schema)
