tilesmith_library(deploy USES codegen runner tasks)

tilesmith_embed(tilesmith_deploy ts_template_header ${CMAKE_CURRENT_SOURCE_DIR}/templates/header.h.in)
tilesmith_embed(tilesmith_deploy ts_template_example ${CMAKE_CURRENT_SOURCE_DIR}/templates/example.c.in)
tilesmith_embed(tilesmith_deploy ts_template_cmake ${CMAKE_CURRENT_SOURCE_DIR}/templates/CMakeLists.txt.in)
tilesmith_embed(tilesmith_deploy ts_template_python ${CMAKE_CURRENT_SOURCE_DIR}/templates/module.py.in)
