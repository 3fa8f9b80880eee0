tilesmith_tests(runtime USES runtime)
