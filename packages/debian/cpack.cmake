# The Debian packages: `roost`, and `roost-cuda` if the module is built.

# A plain `cmake --install` leaves the service out.
set(here ${CMAKE_CURRENT_LIST_DIR})
install(FILES ${here}/roost.service DESTINATION lib/systemd/system EXCLUDE_FROM_ALL)
install(FILES ${here}/default DESTINATION /etc/default RENAME roost EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
  GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "Roost's maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Tensors and exact vector search, resident on GPUs and CPUs")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_COMPONENTS_ALL node)
set(CPACK_DEBIAN_NODE_PACKAGE_NAME roost)
set(CPACK_DEBIAN_NODE_DESCRIPTION "The roost program and its service, and the C++ library.")
set(CPACK_DEBIAN_NODE_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_NODE_PACKAGE_DEPENDS adduser)
set(CPACK_DEBIAN_NODE_PACKAGE_RECOMMENDS "etcd-server (>= 3.4)")
set(CPACK_DEBIAN_NODE_PACKAGE_SUGGESTS roost-cuda)
set(CPACK_DEBIAN_NODE_PACKAGE_CONTROL_EXTRA
  ${here}/conffiles ${here}/postinst ${here}/prerm ${here}/postrm)

if(TARGET roost_cuda)
  # NVIDIA's libraries come by too many ways to depend on one. The rest are those of `roost`.
  list(APPEND CPACK_COMPONENTS_ALL cuda)
  set(CPACK_DEBIAN_CUDA_PACKAGE_NAME roost-cuda)
  set(CPACK_DEBIAN_CUDA_DESCRIPTION "The module for GPUs. It needs cuBLAS, NVRTC and cuDNN 9.")
  set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "roost (= ${PROJECT_VERSION})")
endif()

include(CPack)
