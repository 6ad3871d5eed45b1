add_library(cowherd_capture STATIC read.cc write.cc)
target_link_libraries(cowherd_capture PUBLIC cowherd_support PRIVATE nlohmann_json::nlohmann_json)
