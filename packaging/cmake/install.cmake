# What `cmake --install` puts where, and a Debian package for each component: runner, cli, workbench and dev.

function(tilesmith_install_program program component)
  install(TARGETS ${program} RUNTIME DESTINATION bin COMPONENT ${component})
  set(page ${PROJECT_BINARY_DIR}/man/${program}.1)
  configure_file(packaging/man/${program}.1 ${page} @ONLY)
  file(ARCHIVE_CREATE OUTPUT ${page}.gz PATHS ${page} FORMAT raw COMPRESSION GZip)
  install(FILES ${page}.gz DESTINATION share/man/man1 COMPONENT ${component})
endfunction()

tilesmith_install_program(tilesmith-runner runner)

tilesmith_install_program(tilesmith cli)
tilesmith_install_program(tilesmith-builder cli)
install(FILES packaging/completion.bash DESTINATION share/bash-completion/completions RENAME tilesmith COMPONENT cli)
install(DIRECTORY resources/docs/ DESTINATION share/doc/tilesmith COMPONENT cli)
install(FILES resources/sample/sample.onnx DESTINATION share/tilesmith COMPONENT cli)

if(TARGET tilesmith-workbench)
  tilesmith_install_program(tilesmith-workbench workbench)
  install(FILES packaging/desktop/tilesmith-workbench.desktop DESTINATION share/applications COMPONENT workbench)
  install(FILES packaging/desktop/org.tilesmith.Workbench.metainfo.xml DESTINATION share/metainfo COMPONENT workbench)
  install(FILES packaging/desktop/tilesmith.xml DESTINATION share/mime/packages COMPONENT workbench)
  install(FILES resources/icons/tilesmith.svg DESTINATION share/icons/hicolor/scalable/apps COMPONENT workbench)
endif()

include(packaging/cmake/library.cmake)
if(TILESMITH_PYTHON)
  include(packaging/cmake/wheel.cmake)
endif()

get_cmake_property(CPACK_COMPONENTS_ALL COMPONENTS)
list(REMOVE_ITEM CPACK_COMPONENTS_ALL python)  # that one is the wheel
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Tilesmith project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "auto-scheduler that tunes ONNX models for CPUs")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_DEBIAN_RUNNER_PACKAGE_NAME tilesmith-runner)
set(CPACK_DEBIAN_RUNNER_DESCRIPTION "The program that times kernels, alone: for boards and cluster nodes.")

set(CPACK_DEBIAN_CLI_PACKAGE_NAME tilesmith-cli)
set(CPACK_DEBIAN_CLI_DESCRIPTION "The command line, which tunes a model and exports it as a library. It needs no Qt.")
set(CPACK_DEBIAN_CLI_PACKAGE_DEPENDS "tilesmith-runner (= ${PROJECT_VERSION}), libxgboost0")

set(CPACK_DEBIAN_WORKBENCH_PACKAGE_NAME tilesmith)
set(CPACK_DEBIAN_WORKBENCH_DESCRIPTION "The desktop workbench, which shows tuning live and compares schedules.")
set(CPACK_DEBIAN_WORKBENCH_PACKAGE_DEPENDS
    "tilesmith-cli (= ${PROJECT_VERSION}), fonts-dejavu-core, graphviz, qt6-qpa-plugins")

set(CPACK_DEBIAN_DEV_PACKAGE_NAME tilesmith-dev)
set(CPACK_DEBIAN_DEV_DESCRIPTION "The C++ library, its headers and its CMake package.")
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS "tilesmith-cli (= ${PROJECT_VERSION}), libfmt-dev")

include(CPack)
