tilesmith_tests(peers USES peers PRIVATE test_models NEEDS command_line)
target_sources(peers_tests PRIVATE ../cli/shell.cpp)
