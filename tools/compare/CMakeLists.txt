add_library(cowherd_compare STATIC collector_stats.cc comparison.cc judge.cc runner.cc views.cc)
target_link_libraries(cowherd_compare PUBLIC cowherd_render PRIVATE cowherd_record nlohmann_json::nlohmann_json)
