tilesmith_tests(compiler USES codegen runner search tasks PRIVATE LLVM)
target_include_directories(compiler_tests SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
set_source_files_properties(revision_test.cpp PROPERTIES COMPILE_DEFINITIONS TILESMITH_LLVM_VERSION="${LLVM_PACKAGE_VERSION}")
