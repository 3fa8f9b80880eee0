add_executable(tilesmith-runner runner_main.cpp)
target_link_libraries(tilesmith-runner PRIVATE tilesmith_runner)

add_executable(tilesmith-builder builder_main.cpp)
target_link_libraries(tilesmith-builder PRIVATE tilesmith_measure)
add_dependencies(command_line tilesmith-runner tilesmith-builder)
