cmake_minimum_required(VERSION 3.25)
project(Tilesmith VERSION 0.1.0 LANGUAGES C CXX)

option(TILESMITH_WORKBENCH "Build the Qt workbench" ON)
option(TILESMITH_TESTS "Build the tests and benchmarks" ON)

include(packaging/cmake/toolchain.cmake)
include(packaging/cmake/dependencies.cmake)
include(packaging/cmake/targets.cmake)

add_subdirectory(core)
if(TILESMITH_WORKBENCH)
  add_subdirectory(ui)
endif()
add_subdirectory(app)
if(TILESMITH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
