tilesmith_library(compute USES base)
