tilesmith_tests(measure USES measure PRIVATE test_mocks NEEDS tilesmith-runner mock_worker)
