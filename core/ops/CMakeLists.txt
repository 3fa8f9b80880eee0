tilesmith_library(ops USES graph)
