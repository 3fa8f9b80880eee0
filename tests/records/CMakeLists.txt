tilesmith_tests(records USES records PRIVATE SQLiteCpp)
