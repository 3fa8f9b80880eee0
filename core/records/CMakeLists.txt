tilesmith_library(records USES tasks schedule target PRIVATE SQLiteCpp)
