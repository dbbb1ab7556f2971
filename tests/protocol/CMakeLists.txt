target_sources(roost_tests PRIVATE
  codec_test.cpp messages_test.cpp remote_test.cpp server_test.cpp)
# The compiler's library reads Cap'n Proto's text format.
find_library(CAPNPC_LIBRARY capnpc HINTS ${capnp_rpc_LIBRARY_DIRS} REQUIRED)
target_link_libraries(roost_tests PRIVATE roost_schema ${CAPNPC_LIBRARY})
