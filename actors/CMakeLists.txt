find_library(CAF_CORE caf_core REQUIRED)

target_sources(roost PRIVATE
  backups.cpp coordinator.cpp device_actor.cpp directory.cpp engine.cpp flow.cpp log_actor.cpp
  merge.cpp overlap.cpp placement.cpp ticket.cpp timer.cpp turn.cpp work_queue.cpp writes.cpp)
target_link_libraries(roost PRIVATE ${CAF_CORE})
