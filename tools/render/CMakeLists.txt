# Sets a variable to the contents of files in html/, and configures again when one changes.
function(read_page_sources variable)
  list(TRANSFORM ARGN PREPEND html/ OUTPUT_VARIABLE files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(file IN LISTS files)
    file(READ ${file} contents)
    string(APPEND all "${contents}")
  endforeach()
  set(${variable} "${all}" PARENT_SCOPE)
endfunction()

read_page_sources(PAGE page.html)
read_page_sources(STYLE page.css)
read_page_sources(REPORT_SCRIPT common.js timeline.js page_map.js flames.js report.js)
read_page_sources(COMPARE_SCRIPT common.js compare.js)
configure_file(html/sources.h.in html_sources.h @ONLY)

add_library(cowherd_render STATIC
  advice.cc census_views.cc diff.cc findings.cc frames.cc html_page.cc html_report.cc pprof.cc
  profile.cc rows.cc tables.cc text_report.cc)
target_include_directories(cowherd_render SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cowherd_render PUBLIC cowherd_capture cowherd_kernel PRIVATE ZLIB::ZLIB)
