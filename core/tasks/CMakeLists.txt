tilesmith_library(tasks USES compute passes)
