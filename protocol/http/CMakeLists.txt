find_package(nlohmann_json REQUIRED)
pkg_check_modules(http_libraries REQUIRED IMPORTED_TARGET GLOBAL
  kj-http prometheus-cpp-core simdjson zlib)

target_sources(roost PRIVATE
  blocks.cpp compression.cpp connection.cpp fit_inputs.cpp heads.cpp health.cpp intake.cpp
  message.cpp metadata.cpp metrics.cpp models.cpp names.cpp numbers.cpp read_inference.cpp
  routes.cpp workers.cpp write_inference.cpp)
set_source_files_properties(metadata.cpp metrics.cpp TARGET_DIRECTORY roost
  PROPERTIES COMPILE_DEFINITIONS ROOST_VERSION="${PROJECT_VERSION}")
# g++ 12 loses track of whether the result inside one of KJ's promises is there.
set_source_files_properties(connection.cpp health.cpp models.cpp routes.cpp TARGET_DIRECTORY roost
  PROPERTIES COMPILE_OPTIONS "-Wno-maybe-uninitialized;-Wno-unknown-warning-option")
target_link_libraries(roost PRIVATE PkgConfig::http_libraries nlohmann_json::nlohmann_json)
