tilesmith_tests(passes USES passes tasks PRIVATE test_models)
