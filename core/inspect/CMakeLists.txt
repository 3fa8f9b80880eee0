tilesmith_library(inspect USES codegen graph tasks tune)
