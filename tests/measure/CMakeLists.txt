tilesmith_tests(measure USES measure search PRIVATE test_mocks NEEDS tilesmith-runner tilesmith-builder mock_worker)
