# One extension serves Python 3.11 and every later version, through the limited API.
set(package ${PROJECT_BINARY_DIR}/python/tilesmith)
add_library(python_extension MODULE native.c)
target_include_directories(python_extension PRIVATE ${PROJECT_SOURCE_DIR}/core)
target_compile_definitions(python_extension PRIVATE Py_LIMITED_API=0x030B0000 PY_SSIZE_T_CLEAN
                                                    TILESMITH_VERSION="${PROJECT_VERSION}")
target_link_libraries(python_extension PRIVATE Python::Module ${CMAKE_DL_LIBS})
set_target_properties(python_extension PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package})

add_custom_target(python_package)
add_dependencies(python_package python_extension command_line)
add_dependencies(programs python_package)

# With build/python on PYTHONPATH, the package runs from the checkout.
file(GLOB modules CONFIGURE_DEPENDS tilesmith/*.py tilesmith/*.pyi tilesmith/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(original IN LISTS modules CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  cmake_path(GET original FILENAME name)
  file(CREATE_LINK ${original} ${package}/${name} SYMBOLIC)
endforeach()
