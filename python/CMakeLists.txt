find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy
  ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(roost_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN roost
  arguments.cpp arrays.cpp conditions.cpp connection.cpp dlpack.cpp graphs.cpp inputs.cpp
  mailbox.cpp module.cpp replies.cpp requests.cpp)
target_link_libraries(roost_python PRIVATE roost_internal Python::NumPy)
set_source_files_properties(module.cpp PROPERTIES
  COMPILE_DEFINITIONS ROOST_VERSION="${PROJECT_VERSION}")

# The build tree holds an importable package.
set(package ${CMAKE_CURRENT_BINARY_DIR}/roost)
set_target_properties(roost_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS roost/*.py roost/*.pyi roost/py.typed)
add_custom_command(OUTPUT package.stamp DEPENDS ${sources}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${package}
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${sources} ${package}
  COMMAND ${CMAKE_COMMAND} -E touch package.stamp
  COMMENT "Copying the Python package")
add_custom_target(roost_python_sources DEPENDS package.stamp)
add_dependencies(roost_python roost_python_sources)
