set(shared_sources cpu.c pages.c plan.c pool.c)
set(export_sources index_check.c instance.c model.c routines.c sizes.c state.c trace.c walk.c weights.c)

add_library(tilesmith_runtime STATIC ${shared_sources})
target_include_directories(tilesmith_runtime PUBLIC ${PROJECT_SOURCE_DIR}/core)
target_compile_definitions(tilesmith_runtime PRIVATE _GNU_SOURCE)
target_link_libraries(tilesmith_runtime PUBLIC Threads::Threads)

# Exports get the same code from bitcode, one module for each architecture, which codegen embeds.
find_program(CLANG_PROGRAM clang-19 REQUIRED)
find_program(LLVM_LINK_PROGRAM llvm-link HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
file(GLOB headers *.h)
# Clang finds the Arm headers unaided only beside a cross GCC. Outline atomics would need libgcc.
set(aarch64_flags --sysroot=/usr/aarch64-linux-gnu -mno-outline-atomics)
add_library(tilesmith_runtime_bitcode STATIC)
foreach(architecture x86_64 aarch64)
  set(parts)
  foreach(source ${shared_sources} ${export_sources})
    list(APPEND parts ${source}.${architecture}.bc)
    add_custom_command(
      OUTPUT ${source}.${architecture}.bc
      COMMAND ${CLANG_PROGRAM} --target=${architecture}-linux-gnu ${${architecture}_flags} -std=c11 -O2 -fPIC -Wall
              -Wextra -Werror -D_GNU_SOURCE -I${PROJECT_SOURCE_DIR}/core -emit-llvm
              -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${source}.${architecture}.bc
      DEPENDS ${source} ${headers} VERBATIM)
  endforeach()
  add_custom_command(OUTPUT ${architecture}.bc COMMAND ${LLVM_LINK_PROGRAM} ${parts} -o ${architecture}.bc
                     DEPENDS ${parts} VERBATIM)
  tilesmith_embed(tilesmith_runtime_bitcode ts_bitcode_${architecture} ${CMAKE_CURRENT_BINARY_DIR}/${architecture}.bc)
endforeach()

# Never built: it gives the linter these files' flags.
add_library(runtime_model_flags OBJECT EXCLUDE_FROM_ALL ${export_sources})
target_link_libraries(runtime_model_flags PRIVATE tilesmith_runtime)
target_compile_definitions(runtime_model_flags PRIVATE _GNU_SOURCE)
