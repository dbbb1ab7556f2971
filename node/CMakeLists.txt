target_sources(roost PRIVATE connect.cpp)
