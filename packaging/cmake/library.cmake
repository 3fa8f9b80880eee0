# core/ as one shared library with a few public headers, for find_package(Tilesmith).

set(public_headers
    base/bytes.h base/dtype.h base/error.h base/id.h base/shape.h base/size.h base/tensor_data.h
    compute/affine.h compute/dag.h compute/expr.h compute/op.h
    tasks/program.h tasks/registry.h tasks/workload.h tasks/workload_text.h
    target/target.h schedule/state.h schedule/steps.h search/sketch.h tune/options.h
    session/settings.h session/job.h)

# The copies include each other through tilesmith/, so that names such as base/error.h stay free for users.
set(include_folder ${PROJECT_BINARY_DIR}/include)
set(umbrella "// All of Tilesmith's C++ API. Start from session/job.h.\n#pragma once\n\n")
foreach(header IN LISTS public_headers)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS core/${header})
  file(READ core/${header} text)
  string(REPLACE "#include \"" "#include \"tilesmith/" text "${text}")
  file(CONFIGURE OUTPUT ${include_folder}/tilesmith/${header} CONTENT "@text@" @ONLY)
  string(APPEND umbrella "#include \"tilesmith/${header}\"\n")
endforeach()
file(CONFIGURE OUTPUT ${include_folder}/tilesmith/tilesmith.h CONTENT "@umbrella@" @ONLY)

# The folders that have public headers go in whole, and the rest as far as those need them.
add_library(library SHARED)
foreach(folder base target compute tasks schedule search session)
  target_sources(library PRIVATE $<TARGET_OBJECTS:tilesmith_${folder}>)
endforeach()
set_target_properties(library PROPERTIES OUTPUT_NAME tilesmith EXPORT_NAME Tilesmith VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_link_libraries(library PUBLIC fmt::fmt PRIVATE tilesmith_session)
target_link_options(library PRIVATE LINKER:--exclude-libs,ALL)
target_compile_features(library INTERFACE cxx_std_20)
target_include_directories(library INTERFACE $<BUILD_INTERFACE:${include_folder}> $<INSTALL_INTERFACE:include>)
add_dependencies(programs library)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(TilesmithConfigVersion.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS library EXPORT Tilesmith LIBRARY DESTINATION lib COMPONENT dev)
install(DIRECTORY ${include_folder}/ DESTINATION include COMPONENT dev)
install(EXPORT Tilesmith NAMESPACE Tilesmith:: FILE TilesmithTargets.cmake DESTINATION lib/cmake/Tilesmith
        COMPONENT dev)
install(FILES packaging/cmake/TilesmithConfig.cmake ${PROJECT_BINARY_DIR}/TilesmithConfigVersion.cmake
        DESTINATION lib/cmake/Tilesmith COMPONENT dev)
install(DIRECTORY packaging/example DESTINATION share/doc/tilesmith COMPONENT dev)

# Never built: it gives the linter the example's flags. tests/install builds it against an installed copy.
add_library(example_flags OBJECT EXCLUDE_FROM_ALL packaging/example/main.cpp)
target_link_libraries(example_flags PRIVATE library)
