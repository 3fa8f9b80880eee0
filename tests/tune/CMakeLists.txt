tilesmith_tests(tune USES tune PRIVATE test_models)
