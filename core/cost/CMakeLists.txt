tilesmith_library(cost USES loops schedule target PRIVATE ${CMAKE_DL_LIBS})

# xgboost.h says why it is loaded and not linked. libxgboost.so is a link, in the package for developers, to its soname.
set(xgboost ${XGBOOST_LIBRARY})
if(IS_SYMLINK ${xgboost})
  file(READ_SYMLINK ${xgboost} xgboost)
endif()
set_source_files_properties(xgboost.cpp PROPERTIES COMPILE_DEFINITIONS TILESMITH_XGBOOST="${xgboost}")
