target_sources(roost_tests PRIVATE
  conditions_test.cpp faults_test.cpp model_test.cpp residency_test.cpp restart_test.cpp
  prepared_test.cpp tables_test.cpp tensors_test.cpp)
