tilesmith_tests(released USES runner NEEDS command_line)
target_sources(released_tests PRIVATE ../cli/shell.cpp)
target_compile_definitions(released_tests PRIVATE TILESMITH_INCLUDE_FOLDER="${PROJECT_BINARY_DIR}/include")
