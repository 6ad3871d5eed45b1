cowherd_test(collector_test
  SOURCES model.cc model_test.cc
  LIBRARIES cowherd::gc cowherd_os)
