tilesmith_tests(tune USES tune)
