tilesmith_library(search USES schedule target)
