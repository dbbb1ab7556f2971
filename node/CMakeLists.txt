target_sources(roost PRIVATE connect.cpp open.cpp operators.cpp)
