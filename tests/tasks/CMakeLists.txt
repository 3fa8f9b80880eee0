tilesmith_tests(tasks USES tasks PRIVATE test_models)
