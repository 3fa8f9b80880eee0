add_executable(tilesmith-runner runner_main.cpp)
target_link_libraries(tilesmith-runner PRIVATE tilesmith_runner)

add_executable(tilesmith-builder builder_main.cpp)
target_link_libraries(tilesmith-builder PRIVATE tilesmith_measure)
add_dependencies(command_line tilesmith-runner tilesmith-builder)

# A runner to copy to an Arm board, which needs only that board's C library. Clang takes the C++ library for it from
# the cross GCC. Sanitizers have no runtime for it here.
find_program(ARM_GXX_PROGRAM aarch64-linux-gnu-g++)
if(ARM_GXX_PROGRAM AND CMAKE_CXX_COMPILER_ID STREQUAL Clang AND NOT TILESMITH_SANITIZERS)
  set(sources
      base/conversion.cpp base/dtype.cpp base/error.cpp base/random_tensor.cpp base/shape.cpp base/tensor_data.cpp
      runtime/cpu.c runtime/pages.c runtime/plan.c runtime/pool.c
      target/affinity.cpp target/dot_products.cpp target/features.cpp target/limits.cpp target/target.cpp
      target/topology.cpp
      runner/bare_arithmetic.cpp runner/bare_loops.cpp runner/cache_state.cpp runner/contention.cpp
      runner/hosted_model.cpp runner/loaded_kernel.cpp runner/memory.cpp runner/process.cpp runner/sampler.cpp
      runner/runner_service.cpp runner/service.cpp runner/trial_data.cpp runner/trial_host.cpp runner/trial_task.cpp
      runner/wire.cpp)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/core/)
  add_executable(tilesmith-runner-aarch64 runner_main.cpp ${sources})
  target_include_directories(tilesmith-runner-aarch64 PRIVATE ${PROJECT_SOURCE_DIR}/core)
  target_compile_definitions(tilesmith-runner-aarch64 PRIVATE _GNU_SOURCE FMT_HEADER_ONLY
                                                              TILESMITH_VERSION="${PROJECT_VERSION}")
  target_compile_options(tilesmith-runner-aarch64 PRIVATE --target=aarch64-linux-gnu -O1)
  target_link_options(tilesmith-runner-aarch64 PRIVATE --target=aarch64-linux-gnu -static-libstdc++ -static-libgcc)
  set_target_properties(tilesmith-runner-aarch64 PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
