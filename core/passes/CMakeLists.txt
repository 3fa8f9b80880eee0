tilesmith_library(passes USES graph)
