tilesmith_precompiled(test_headers HEADERS <gtest/gtest.h> <gmock/gmock.h> USES GTest::gmock OPTIONS -O0)

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder IN LISTS folders)
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
