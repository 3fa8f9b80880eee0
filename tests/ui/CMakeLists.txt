if(NOT TILESMITH_WORKBENCH)
  return()
endif()

# These need Qt's precompiled header more than GoogleTest's, so they do without tilesmith_tests().
add_library(ui_driver STATIC driver.cpp)
target_link_libraries(ui_driver PUBLIC tilesmith_ui Qt6::Test)
target_include_directories(ui_driver PUBLIC ${PROJECT_SOURCE_DIR}/tests)
add_dependencies(ui_driver command_line)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(ui_tests ${sources})
target_link_libraries(ui_tests PRIVATE ui_driver test_models GTest::gmock_main)
add_dependencies(ui_tests mock_worker)
gtest_discover_tests(ui_tests TEST_PREFIX ui. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

add_executable(workbench_screenshots EXCLUDE_FROM_ALL screenshots.cpp)
add_executable(workbench_responsiveness EXCLUDE_FROM_ALL ../benchmarks/responsiveness.cpp)
target_link_libraries(workbench_screenshots PRIVATE ui_driver)
target_link_libraries(workbench_responsiveness PRIVATE ui_driver)

foreach(target ui_driver ui_tests workbench_screenshots workbench_responsiveness)
  target_precompile_headers(${target} REUSE_FROM ui_headers)
endforeach()
