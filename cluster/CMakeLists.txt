file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(roost PRIVATE ${sources})

find_library(CAF_IO caf_io REQUIRED)
find_library(CAF_OPENSSL caf_openssl REQUIRED)
find_package(CURL 7.87 REQUIRED)
target_link_libraries(roost PRIVATE ${CAF_IO} ${CAF_OPENSSL} CURL::libcurl absl::strings)

find_package(PkgConfig REQUIRED)
pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)
target_link_libraries(roost PRIVATE PkgConfig::toml)
