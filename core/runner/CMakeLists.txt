tilesmith_library(runner USES target PRIVATE ${CMAKE_DL_LIBS})
