tilesmith_tests(session USES session PRIVATE test_models NEEDS tilesmith-builder tilesmith-runner)
