cowherd_test(allocator_test SOURCES pages_test.cc sealing_test.cc
  LIBRARIES cowherd_pages cowherd::os rapidcheck)
