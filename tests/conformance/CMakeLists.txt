tilesmith_tests(conformance USES onnx tasks PRIVATE test_models onnx_proto protobuf::libprotobuf)
