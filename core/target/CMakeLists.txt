tilesmith_library(target USES base runtime)
