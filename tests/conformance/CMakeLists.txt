tilesmith_tests(conformance USES session PRIVATE test_models NEEDS tilesmith-builder tilesmith-runner)
