file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(roost PRIVATE ${sources})
