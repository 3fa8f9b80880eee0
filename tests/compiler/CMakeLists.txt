tilesmith_tests(compiler USES codegen runner search tasks PRIVATE LLVM)
target_include_directories(compiler_tests SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
