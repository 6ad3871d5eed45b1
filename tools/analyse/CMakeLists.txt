find_package(tsl-robin-map REQUIRED)

add_library(cowherd_analyse STATIC
  baseline.cc
  block_table.cc
  causes.cc
  duplicates.cc
  heap_profile.cc
  history.cc
  mapping_table.cc
  member.cc
  page_set.cc
  sites.cc
  snapshot.cc
  stack_table.cc
)
target_link_libraries(cowherd_analyse PUBLIC cowherd_symbols tsl::robin_map)
# A record's words are stored singly, and loading them again as a vector stalls the processor.
target_compile_options(cowherd_analyse PUBLIC -fno-tree-slp-vectorize)
