# Every library that Tilesmith uses. packaging/packages.txt names the Debian packages that hold them.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(SQLiteCpp REQUIRED)
find_package(Protobuf REQUIRED)  # before ONNX, whose targets name it
find_package(ONNX REQUIRED)
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
find_library(LLD_ELF_LIBRARY lldELF HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_library(LLD_COMMON_LIBRARY lldCommon HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
find_library(XGBOOST_LIBRARY xgboost REQUIRED)  # its CMake package is broken on Debian 12

if(TILESMITH_WORKBENCH)
  find_package(Qt6 6.4 REQUIRED COMPONENTS Widgets Svg PrintSupport Test)
  find_package(QCustomPlotQt6 REQUIRED)
endif()
if(TILESMITH_PYTHON)
  # The system's, since a version manager's python3-config may come first on PATH and name no headers.
  set(Python_ROOT_DIR /usr CACHE PATH "Where Python's headers are")
  find_package(Python 3.11 REQUIRED COMPONENTS Development.Module)
endif()
if(TILESMITH_TESTS)
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()
