add_library(cowherd_support STATIC file.cc json_writer.cc page.cc terminal.cc text.cc)
target_link_libraries(cowherd_support PUBLIC cowherd::os fmt::fmt)
# Options and records are aggregates whose members have defaults.
target_compile_options(cowherd_support PUBLIC -Wno-missing-field-initializers)
