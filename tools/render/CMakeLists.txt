add_library(cowherd_render STATIC
  advice.cc diff.cc findings.cc frames.cc pprof.cc profile.cc rows.cc tables.cc text_report.cc)
target_link_libraries(cowherd_render PUBLIC cowherd_capture PRIVATE ZLIB::ZLIB)
