tilesmith_tests(cli USES runner PRIVATE test_models NEEDS command_line failing_writes mock_worker)
