file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tilesmith ${sources})
target_link_libraries(tilesmith PRIVATE tilesmith_session CLI11::CLI11 nlohmann_json::nlohmann_json)
target_precompile_headers(tilesmith REUSE_FROM core_headers)
# Optimising CLI11 takes longer than compiling all the rest of the program.
set_source_files_properties(arguments.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS TILESMITH_VERSION="${PROJECT_VERSION}")
add_dependencies(command_line tilesmith)
