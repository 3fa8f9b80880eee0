tilesmith_library(schedule USES compute)
