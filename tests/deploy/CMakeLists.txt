tilesmith_tests(deploy USES measure search PRIVATE test_models NEEDS tilesmith-runner tilesmith-builder)
if(TARGET tilesmith-runner-aarch64)
  add_dependencies(deploy_tests tilesmith-runner-aarch64)
endif()
