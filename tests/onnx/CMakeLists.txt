tilesmith_tests(onnx USES onnx PRIVATE test_models)
