find_package(Protobuf REQUIRED GLOBAL)

add_custom_command(OUTPUT model.pb.cc model.pb.h
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR}
          graph/onnx/model.proto
  DEPENDS model.proto VERBATIM)

# Inline functions are hidden, so that another protobuf in the process cannot stand in for them.
add_library(roost_onnx OBJECT
  ${CMAKE_CURRENT_BINARY_DIR}/model.pb.cc flatten.cpp load.cpp ports.cpp tensors.cpp)
set_target_properties(roost_onnx PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(roost_onnx PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(roost_onnx SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(roost_onnx PUBLIC protobuf::libprotobuf-lite PRIVATE fmt::fmt)

target_sources(roost PRIVATE folder.cpp gaps.cpp)
target_link_libraries(roost PRIVATE roost_onnx)
