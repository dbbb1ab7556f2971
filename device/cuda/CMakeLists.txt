# A module of its own, so that clients and CPU nodes need no CUDA library. Newer GPUs compile the
# PTX of the last architecture.
set(ROOST_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "GPU architectures to build for")
find_package(CUDAToolkit 12 REQUIRED)

# Debian 12's CMake does not know how to ask nvcc for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)

add_library(roost_cuda MODULE
  context.cpp cuda_device.cpp module.cpp pinned.cpp search.cpp
  distances.cu filter.cu finish.cu product_scan.cu queries.cu row_array.cu rows.cu scan.cu)
set_target_properties(roost_cuda PROPERTIES
  CUDA_ARCHITECTURES "${ROOST_CUDA_ARCHITECTURES}"
  CUDA_STANDARD 20
  CUDA_EXTENSIONS OFF
  CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden
  CXX_VISIBILITY_PRESET hidden)
target_compile_options(roost_cuda PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false --expt-relaxed-constexpr -lineinfo>)
target_link_libraries(roost_cuda PRIVATE
  roost_internal CUDA::cuda_driver CUDA::cudart_static CUDA::cublas)
