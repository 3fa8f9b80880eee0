tilesmith_tests(compiler USES codegen runner search tasks)
