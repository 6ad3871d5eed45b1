target_sources(cowherd-preload PRIVATE
  adapters.cc
  collector.cc
  python.cc
  python_frames.cc
  python_free_lists.cc
  python_heap.cc
  ruby.cc
)
