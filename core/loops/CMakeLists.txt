tilesmith_library(loops USES schedule)
