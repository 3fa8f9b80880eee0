tilesmith_tests(runner USES runner PRIVATE test_mocks NEEDS tilesmith-runner mock_worker)
