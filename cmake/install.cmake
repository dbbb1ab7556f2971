# What `cmake --install` and `pip install` put where.

if(SKBUILD)
  # A wheel keeps everything inside the package; _roost_launcher.py finds the program there.
  set(library_dir roost)
  set(program_dir roost/bin)
  set_target_properties(roost_python PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS roost_python DESTINATION ${library_dir})
  install(FILES python/_roost_launcher.py DESTINATION .)
else()
  include(GNUInstallDirs)
  set(library_dir ${CMAKE_INSTALL_LIBDIR})
  set(program_dir ${CMAKE_INSTALL_BINDIR})
  install(DIRECTORY include/roost TYPE INCLUDE)
  install(EXPORT roost NAMESPACE roost:: FILE roost-config.cmake
    DESTINATION ${library_dir}/cmake/roost)
endif()

install(TARGETS roost EXPORT roost
  DESTINATION ${library_dir} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

if(TARGET roost_cuda)
  # libroost.so loads it from its own folder. It keeps the path to the toolkit that built it.
  get_directory_property(toolkit DIRECTORY device/cuda DEFINITION CUDAToolkit_LIBRARY_DIR)
  cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn)
  set_target_properties(roost_cuda PROPERTIES INSTALL_RPATH "$ORIGIN;${toolkit};${cudnn}")
  install(TARGETS roost_cuda DESTINATION ${library_dir})
endif()

if(TARGET roost_cli)
  cmake_path(RELATIVE_PATH library_dir BASE_DIRECTORY ${program_dir} OUTPUT_VARIABLE to_library)
  set_target_properties(roost_cli PROPERTIES INSTALL_RPATH $ORIGIN/${to_library})
  install(TARGETS roost_cli DESTINATION ${program_dir})
endif()
