add_test(NAME install.AnInstalledCopyWorksAloneAndThroughFindPackage
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER})
