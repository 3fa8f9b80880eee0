# How a folder becomes a library or a test program.

set(TILESMITH_COMMON_HEADERS
    <algorithm> <array> <atomic> <chrono> <cmath> <condition_variable> <cstdint> <cstring> <filesystem> <fstream>
    <functional> <map> <memory> <mutex> <numeric> <optional> <random> <set> <span> <sstream> <string> <thread>
    <unordered_map> <variant> <vector> <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp>)

# Makes a target whose only job is a precompiled header that others reuse, with the same OPTIONS.
function(tilesmith_precompiled name)
  cmake_parse_arguments(ARG "" "" "HEADERS;USES;OPTIONS" ${ARGN})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${name} PRIVATE fmt::fmt nlohmann_json::nlohmann_json ${ARG_USES})
  target_compile_options(${name} PRIVATE ${ARG_OPTIONS})
  target_precompile_headers(${name} PRIVATE ${TILESMITH_COMMON_HEADERS} ${ARG_HEADERS})
endfunction()

# The C++ files of the current folder become tilesmith_NAME. USES names the folders of core/ that it builds on.
function(tilesmith_library name)
  cmake_parse_arguments(ARG "" "" "USES;PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(TRANSFORM ARG_USES PREPEND tilesmith_)
  add_library(tilesmith_${name} STATIC ${sources})
  target_include_directories(tilesmith_${name} PUBLIC ${PROJECT_SOURCE_DIR}/core)
  target_link_libraries(tilesmith_${name} PUBLIC ${ARG_USES} ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  target_precompile_headers(tilesmith_${name} REUSE_FROM core_headers)
endfunction()

# The C++ files of the current folder become the GoogleTest program NAME_tests. NEEDS names programs that it runs.
function(tilesmith_tests name)
  cmake_parse_arguments(ARG "" "" "USES;PRIVATE;NEEDS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  list(TRANSFORM ARG_USES PREPEND tilesmith_)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE test_support ${ARG_USES} ${ARG_PRIVATE} GTest::gmock_main)
  target_compile_options(${name}_tests PRIVATE -O0)
  target_precompile_headers(${name}_tests REUSE_FROM test_headers)
  if(ARG_NEEDS)
    add_dependencies(${name}_tests ${ARG_NEEDS})
  endif()
  gtest_discover_tests(${name}_tests TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       NO_PRETTY_VALUES)
endfunction()

# Compiles a file's bytes into a target, as `const unsigned char SYMBOL[]` and `const unsigned long SYMBOL_size`.
function(tilesmith_embed target symbol file)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed.cmake)
  add_custom_command(OUTPUT ${symbol}.c
                     COMMAND ${CMAKE_COMMAND} -DINPUT=${file} -DOUTPUT=${symbol}.c -DSYMBOL=${symbol} -P ${script}
                     DEPENDS ${file} ${script} VERBATIM)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()
