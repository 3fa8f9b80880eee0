tilesmith_tests(target USES target)
