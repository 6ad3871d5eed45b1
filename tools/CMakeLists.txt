# The `cowherd` command. Each folder is one library, and cli/ is the program.
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

add_compile_definitions(COWHERD_VERSION="${PROJECT_VERSION}")

cowherd_add_subdirectories(*)
