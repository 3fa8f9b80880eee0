tilesmith_tests(graph USES graph PRIVATE test_models)
