tilesmith_library(search USES cost schedule target)
