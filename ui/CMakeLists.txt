# Folders, lowest first: theme, bridge, models, widgets, pages, shell.

# Every target that reuses ui_headers takes its options and Qt's definitions from here. The window spends its time
# inside Qt, so optimising its own code would only slow the build.
add_library(tilesmith_qt INTERFACE)
target_link_libraries(tilesmith_qt INTERFACE Qt6::Widgets Qt6::Svg Qt6::PrintSupport)
target_compile_definitions(tilesmith_qt INTERFACE QT_NO_EMIT QCUSTOMPLOT_USE_LIBRARY)
target_compile_options(tilesmith_qt INTERFACE -O0)
tilesmith_precompiled(ui_headers HEADERS <QtWidgets> USES tilesmith_qt)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tilesmith_ui STATIC ${sources})
set_target_properties(tilesmith_ui PROPERTIES AUTOMOC ON AUTOGEN_ORIGIN_DEPENDS OFF OPTIMIZE_DEPENDENCIES ON)
target_include_directories(tilesmith_ui PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tilesmith_ui PUBLIC tilesmith_qt tilesmith_session PRIVATE QCustomPlotQt6::QCustomPlotQt6)
target_precompile_headers(tilesmith_ui REUSE_FROM ui_headers)

# These loop over every trial.
set_source_files_properties(bridge/focus.cpp models/table_model.cpp pages/trial_dock.cpp pages/tuning_page.cpp
                            widgets/plot.cpp PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

set(resources ${PROJECT_SOURCE_DIR}/resources)
file(GLOB embedded CONFIGURE_DEPENDS ${resources}/icons/*.svg ${resources}/docs/*.md ${resources}/docs/images/*.png
     ${resources}/sample/*.onnx)
qt_add_resources(tilesmith_ui workbench PREFIX / BASE ${resources} FILES ${embedded} ${resources}/workbench.qss)
