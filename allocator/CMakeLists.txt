add_library(cowherd_os OBJECT os/fatal.cc os/memory.cc os/pagemap.cc os/size_text.cc)
cowherd_guest_code(cowherd_os)

# The same code as an archive, for the libraries and programs of this project to link.
add_library(cowherd_os_archive STATIC $<TARGET_OBJECTS:cowherd_os>)
add_library(cowherd::os ALIAS cowherd_os_archive)

# The page allocator. Its clients link these objects and those of cowherd_os.
add_library(cowherd_pages OBJECT
  bin.cc page_heap.cc retention.cc sealing.cc segments.cc side_pool.cc span.cc)
cowherd_guest_code(cowherd_pages)

if(COWHERD_PROFILER OR PROJECT_IS_TOP_LEVEL)
  add_subdirectory(malloc)
endif()
