# Language level, warnings, the compiler cache and output folders.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers -fPIC)
# libstdc++ 12's stable_sort calls a function that it has itself deprecated, and Clang blames the caller.
add_compile_options(-Wno-deprecated-declarations)
add_link_options(-fuse-ld=lld -Wl,--as-needed)

if(TILESMITH_SANITIZERS)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1")
  add_compile_options(-fsanitize=${TILESMITH_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${TILESMITH_SANITIZERS})
  # These checks read what precedes a function or an object, which generated code and LLVM's classes do not have.
  add_compile_options(-fno-sanitize=function,vptr)
endif()

# A precompiled header can be cached only if it holds no time stamp.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")
find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM)
  set(CMAKE_C_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime CCACHE_DEPEND=1
      ${CCACHE_PROGRAM})
endif()
