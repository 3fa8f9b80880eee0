tilesmith_library(runner USES target PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(service.cpp PROPERTIES COMPILE_DEFINITIONS TILESMITH_VERSION="${PROJECT_VERSION}")
