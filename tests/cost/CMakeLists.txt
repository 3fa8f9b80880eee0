tilesmith_tests(cost USES cost search tasks)
