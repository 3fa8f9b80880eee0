tilesmith_library(graph USES compute)
