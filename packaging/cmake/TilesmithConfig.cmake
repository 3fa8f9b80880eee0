# Defines the target Tilesmith::Tilesmith.
include(CMakeFindDependencyMacro)
find_dependency(fmt)
include(${CMAKE_CURRENT_LIST_DIR}/TilesmithTargets.cmake)
