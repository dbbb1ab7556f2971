# What `cmake --install`, `pip install` and `cpack` put where.

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME node)

if(SKBUILD)
  # A wheel keeps everything inside the package; _roost_launcher.py finds the program there.
  set(library_dir roost)
  set(program_dir roost/bin)
  set(data_dir roost)
  # Where NVIDIA's wheels for CUDA 13 and 12 put their libraries.
  set(nvidia_wheels cu13 cublas cuda_nvrtc cudnn nccl)
  list(TRANSFORM nvidia_wheels REPLACE ".+" "$ORIGIN/../nvidia/\\0/lib")
  set_target_properties(roost_python PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS roost_python DESTINATION ${library_dir})
  install(FILES python/_roost_launcher.py DESTINATION .)
else()
  include(GNUInstallDirs)
  set(library_dir ${CMAKE_INSTALL_LIBDIR})
  set(program_dir ${CMAKE_INSTALL_BINDIR})
  set(data_dir ${CMAKE_INSTALL_DATADIR}/roost)
  install(DIRECTORY include/roost TYPE INCLUDE)
  install(DIRECTORY docs TYPE DOC)
  install(FILES README.md TYPE DOC)
  install(EXPORT roost NAMESPACE roost:: FILE roost-config.cmake
    DESTINATION ${library_dir}/cmake/roost)

  include(CMakePackageConfigHelpers)
  set(version_file ${PROJECT_BINARY_DIR}/roost-config-version.cmake)
  write_basic_package_version_file(${version_file} COMPATIBILITY SameMinorVersion)
  install(FILES ${version_file} DESTINATION ${library_dir}/cmake/roost)
  # Within this build, `find_package(roost)` then leaves the targets as they are.
  file(COPY ${version_file} DESTINATION ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR})
  file(TOUCH ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/roost-config.cmake)
endif()

install(TARGETS roost EXPORT roost
  DESTINATION ${library_dir} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES protocol/roost.capnp DESTINATION ${data_dir})

cmake_path(RELATIVE_PATH library_dir BASE_DIRECTORY ${program_dir} OUTPUT_VARIABLE to_library)
set_target_properties(roost_cli PROPERTIES INSTALL_RPATH $ORIGIN/${to_library})
install(TARGETS roost_cli DESTINATION ${program_dir})

if(TARGET roost_cuda)
  # libroost.so loads it from its own folder. It keeps the path to the toolkit that built it.
  get_directory_property(toolkit DIRECTORY device/cuda DEFINITION CUDAToolkit_LIBRARY_DIR)
  cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn)
  set(search_path $ORIGIN ${nvidia_wheels} ${toolkit} ${cudnn})
  set_target_properties(roost_cuda PROPERTIES INSTALL_RPATH "${search_path}")
  install(TARGETS roost_cuda DESTINATION ${library_dir} COMPONENT cuda)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  include(packages/debian/cpack.cmake)
endif()
