add_custom_command(OUTPUT config.pb.cc config.pb.h
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR}
          graph/triton/config.proto
  DEPENDS config.proto VERBATIM)

# Only the program links this. The text format needs all of protobuf, whose registry of types the
# library must not bring into a host's process.
add_library(roost_triton OBJECT ${CMAKE_CURRENT_BINARY_DIR}/config.pb.cc config.cpp)
target_include_directories(roost_triton SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(roost_triton PUBLIC protobuf::libprotobuf PRIVATE roost_internal)
