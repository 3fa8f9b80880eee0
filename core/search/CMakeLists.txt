tilesmith_library(search USES cost loops schedule target)
