# The part of the CUDA back end that needs no toolkit, so that every machine tests it.
foreach(name scalar.hpp cuda/kernels/attention.cuh cuda/kernels/bags.cuh cuda/kernels/common.cuh
    cuda/kernels/scan.cuh cuda/kernels/scatter.cuh cuda/kernels/sort.cuh
    cuda/kernels/chain.cuh cuda/kernels/tensor_cores.cuh)
  file(READ ${PROJECT_SOURCE_DIR}/device/${name} text)
  string(APPEND embedded "{\"device/${name}\", R\"embedded(${text})embedded\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/device/${name})
endforeach()
configure_file(headers.cpp.in headers.cpp @ONLY)

find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
add_library(roost_recipes STATIC EXCLUDE_FROM_ALL
  attention.cpp bags.cpp disk_cache.cpp loop.cpp loop_facts.cpp loop_indices.cpp loop_schedule.cpp
  chain.cpp memory_cache.cpp products.cpp recipe.cpp scan.cpp sort.cpp step_writer.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/headers.cpp)
set_target_properties(roost_recipes PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(roost_recipes PUBLIC roost_internal PRIVATE PkgConfig::xxhash)
