cowherd_test(counted_test
  SOURCES heap_test.cc model_test.cc pointer_test.cc
  LIBRARIES cowherd::gc cowherd_os)
