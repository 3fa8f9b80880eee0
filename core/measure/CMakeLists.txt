tilesmith_library(measure USES deploy)
