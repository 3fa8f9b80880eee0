tilesmith_library(codegen USES loops target PRIVATE tilesmith_runtime_bitcode ${LLD_ELF_LIBRARY} ${LLD_COMMON_LIBRARY} LLVM z zstd)
target_include_directories(tilesmith_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
