tilesmith_library(deploy USES codegen runner tasks)
