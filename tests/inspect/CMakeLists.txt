tilesmith_tests(inspect USES inspect PRIVATE test_models)
