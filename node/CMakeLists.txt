target_sources(roost PRIVATE advertise.cpp connect.cpp open.cpp operators.cpp restore.cpp)
