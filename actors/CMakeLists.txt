find_library(CAF_CORE caf_core REQUIRED)

target_sources(roost PRIVATE
  coordinator.cpp device_actor.cpp directory.cpp engine.cpp merge.cpp turn.cpp work_queue.cpp)
target_link_libraries(roost PRIVATE ${CAF_CORE})
