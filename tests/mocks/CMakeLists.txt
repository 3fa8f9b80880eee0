add_library(faulty_kernel MODULE faulty_kernel.c)
target_include_directories(faulty_kernel PRIVATE ${PROJECT_SOURCE_DIR}/core)
target_compile_options(faulty_kernel PRIVATE -fno-sanitize=all)  # guard pages, not sanitizers, must catch it
set_target_properties(faulty_kernel PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_library(failing_writes MODULE failing_writes.c)
target_compile_definitions(failing_writes PRIVATE _GNU_SOURCE)
target_compile_options(failing_writes PRIVATE -fno-sanitize=all)  # it is loaded before their runtimes
set_target_properties(failing_writes PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_library(test_mocks STATIC mocks.cpp)
target_include_directories(test_mocks PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_mocks PUBLIC tilesmith_runner)
target_precompile_headers(test_mocks REUSE_FROM core_headers)
add_dependencies(test_mocks faulty_kernel)

add_executable(mock_worker mock_worker.cpp)
target_link_libraries(mock_worker PRIVATE test_mocks)
target_precompile_headers(mock_worker REUSE_FROM core_headers)
