tilesmith_tests(layout USES base)
