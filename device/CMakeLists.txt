find_package(PkgConfig REQUIRED)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET GLOBAL libhwy libhwy-contrib)

target_sources(roost PRIVATE
  buffer_pool.cpp device.cpp gpu_memory.cpp link.cpp load_cuda.cpp open_devices.cpp
  cpu/collector.cpp cpu/cpu_device.cpp cpu/filter.cpp cpu/host_memory.cpp cpu/kernels.cpp
  cpu/query_block.cpp cpu/search.cpp cpu/workers.cpp
  deferred/deferred_device.cpp)
set_source_files_properties(cpu/kernels.cpp TARGET_DIRECTORY roost
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math")
target_link_libraries(roost PRIVATE PkgConfig::highway ${CMAKE_DL_LIBS})

target_sources(roost PRIVATE
  cpu/products.cpp cpu/products/attention.cpp cpu/products/depthwise.cpp cpu/products/gemm.cpp
  cpu/products/geometry.cpp cpu/products/routines.cpp cpu/products/winograd.cpp)
set_source_files_properties(cpu/products/routines.cpp cpu/products/winograd.cpp
  TARGET_DIRECTORY roost PROPERTIES COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math")
