target_sources(roost PRIVATE follow.cpp inputs.cpp push.cpp step.cpp timeline.cpp tracks.cpp)
